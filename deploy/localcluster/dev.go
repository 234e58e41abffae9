package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// restartDelay is how long RestartOnExit waits before it restarts a process.
const restartDelay = 2 * time.Second

// RunDev runs the cluster of `bobbin dev` until ctx ends. It restarts any process that exits, and
// reports progress through printMessage.
//
// If options.Dir is empty, the cluster is stored next to the user's default configuration file.
// Unless that file belongs to another cluster, it points to this one while it runs.
func RunDev(ctx context.Context, options Options, printMessage func(string)) (err error) {
	var defaultFile string
	if options.Dir == "" {
		if defaultFile, err = client.DefaultConfigPath(); err != nil {
			return fmt.Errorf("%w; choose a directory for the cluster with --dir", err)
		}
		options.Dir = filepath.Join(filepath.Dir(defaultFile), "dev")
	}
	c, err := Launch(ctx, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil // an interrupt is not an error
		}
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()

	exportHint := "  export " + client.ConfigEnv + "=" + shellescape.Quote(c.ClientFile()) + "\n"
	switch {
	case defaultFile == "":
	case configfile.CheckAbsent(defaultFile) == nil || isSameCluster(c.Config, defaultFile):
		if err := c.Config.Save(defaultFile); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, removeIfSameCluster(c.Config, defaultFile)) }()
		if os.Getenv(client.ConfigEnv) == "" { // if set, it would override the default file
			exportHint = ""
		}
	default:
		printMessage(defaultFile + " belongs to another cluster, so it was not changed.")
	}

	printMessage(fmt.Sprintf("The cluster is ready. Its data, logs and pid files are in %s\n", c.ClusterDirectory))
	printProcess := func(name, detail string) {
		if options.Metrics {
			detail = fmt.Sprintf("%-18s %s/metrics", detail, c.MetricsURL(name))
		}
		printMessage(fmt.Sprintf("  %-9s %s", name, detail))
	}
	for _, server := range c.Config.Servers {
		printProcess(server.Name, server.Address)
	}
	for i, name := range c.Agents {
		printProcess(name, options.Agents[i].resourcesOrDefault())
	}
	if options.Metrics {
		printMessage("\nEach address also serves /livez and /readyz. To scrape them all, run Prometheus with " + prometheusFile(c.ClusterDirectory))
	}
	exampleCommands := "  bobbin run -n 4 -- hostname\n  bobbin ui\n"
	if options.Yarn {
		exampleCommands += `  eval "$(bobbin yarn env --dir ` + shellescape.Quote(c.Dir("yarn")) + `)"` + "\n  spark-submit --master yarn job.py\n"
	}
	printMessage("\nIn another terminal:\n\n" + exportHint + exampleCommands + "\nCtrl-C stops the cluster and its tasks.")

	c.RestartOnExit(ctx, printMessage)
	printMessage("Stopping.")
	return nil
}

// RestartOnExit restarts any process that exits, until ctx ends. It reports each exit through
// printMessage, which it may call concurrently.
func (c *Cluster) RestartOnExit(ctx context.Context, printMessage func(string)) {
	var watchers sync.WaitGroup
	for _, name := range c.Names() {
		watchers.Go(func() { c.restartProcessOnExit(ctx, name, printMessage) })
	}
	watchers.Wait()
}

func (c *Cluster) restartProcessOnExit(ctx context.Context, name string, printMessage func(string)) {
	for {
		p := c.Process(name)
		select {
		case <-p.Exited():
		case <-ctx.Done():
			return
		}
		if c.isRemovedServer(name) {
			printMessage(name + " has been removed from the cluster.")
			return
		}
		if err := p.Failure(); err != nil {
			printMessage(err.Error())
		}
		printMessage(fmt.Sprintf("%s exited (%s), and restarts in %s.", name, p.state, restartDelay))
		if wait.Sleep(ctx, restartDelay) != nil {
			return
		}
		if err := c.Start(name); err != nil {
			printMessage(err.Error())
		}
	}
}
