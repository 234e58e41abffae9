package localcluster

import (
	"os"
	"path/filepath"
	"time"
)

// SetWriteDelay simulates a slow disk: each later write of the log or a snapshot by the server name
// takes delay longer. It requires Options.WriteDelays.
func (c *Cluster) SetWriteDelay(name string, delay time.Duration) error {
	return os.WriteFile(c.writeDelayFile(name), []byte(delay.String()), 0o600)
}

func (c *Cluster) writeDelayFile(name string) string {
	return filepath.Join(c.Dir(name), "write-delay")
}
