package servercmd

import (
	"os"
	"time"

	"github.com/spf13/pflag"
)

// addWriteDelayFlag adds the hidden flag with which `bobbin drill` simulates a slow disk. The delay is
// in a file so that it can change while the server runs.
func addWriteDelayFlag(flags *pflag.FlagSet, beforeWrite *func()) {
	const name = "write-delay-file"
	flags.Func(name, "delay each write by the duration in this `file`, while it exists", func(path string) error {
		*beforeWrite = func() {
			// A file that is missing or incomplete means no delay.
			content, _ := os.ReadFile(path)
			delay, _ := time.ParseDuration(string(content))
			time.Sleep(delay)
		}
		return nil
	})
	flags.Lookup(name).Hidden = true
}
