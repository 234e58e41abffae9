package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// oldOutputRetention is how long the output that agentDirectory.reset has moved aside is kept.
const oldOutputRetention = 7 * 24 * time.Hour

// getOldOutputPrefix returns the start of the path of each directory with such output.
func (d *agentDirectory) getOldOutputPrefix() string { return supervisor.OutputDir(d.path) + ".old-" }

// expireOldOutput deletes old output once it has been kept for oldOutputRetention, until ctx ends.
func (d *agentDirectory) expireOldOutput(ctx context.Context) {
	for {
		d.deleteOldOutput(oldOutputRetention)
		if wait.Sleep(ctx, time.Hour) != nil {
			return
		}
	}
}

// deleteOldOutput deletes the output that was moved aside at least minAge ago.
func (d *agentDirectory) deleteOldOutput(minAge time.Duration) {
	entries, _ := os.ReadDir(d.path) // the disk check reports an unreadable disk
	for _, entry := range entries {
		path := filepath.Join(d.path, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(path, d.getOldOutputPrefix()) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < minAge {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			d.log.Warn("cannot delete old output", "error", err)
		} else {
			d.log.Info("deleted old output", "path", path)
		}
	}
}
