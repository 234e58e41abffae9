// Bobbin is a replicated cluster scheduler. This one binary is the server, the agent and the
// command-line client. The commands are implemented in cmd/internal, starting from package cli.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/cli"
)

// duplicateSignalWindow is how long after the first signal further ones are treated as duplicates
// of it. For example, timeout(1) signals a program and then its process group.
const duplicateSignalWindow = 500 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts a graceful shutdown. After stop, another one terminates the process.
	context.AfterFunc(ctx, func() { time.AfterFunc(duplicateSignalWindow, stop) })
	os.Exit(cli.Execute(ctx, os.Args[1:]))
}
