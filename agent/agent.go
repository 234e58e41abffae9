// Package agent runs the tasks of one node. It receives orders from the leader, prepares each task
// with package taskenv, starts it through package supervisor, and reports its exit and output.
//
// Tasks are children of the supervisor, so they survive a restart of the agent, and the next agent
// in the same directory reports their exits. docs/agent.md is the operator's guide.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/agent/yarn"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/monitor"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Run runs the agent until ctx ends or the cluster rejects it.
func Run(ctx context.Context, options Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	config, err := identity.Load(options.Config)
	if err != nil {
		return err
	}
	if options.HealthScript, err = options.HealthScript.resolve(config); err != nil {
		return err
	}
	node, err := options.buildNodeSpec(config)
	if err != nil {
		return err
	}
	dir, err := openDirectory(options.Dir, options.Log)
	if err != nil {
		return err
	}
	defer dir.close()
	if err := dir.checkOwner(newDirectoryOwner(config, node)); err != nil {
		return err
	}
	dir.repairState()

	err = serve(ctx, options, config, dir, node)
	// The leader marks a revoked node's containers as lost and may run their tasks elsewhere, so
	// they must not keep running here.
	if options.Dev || errors.Is(err, client.ErrRevoked) {
		_, stopErr := stopTasks(dir)
		err = errors.Join(err, stopErr)
	}
	if errors.Is(err, client.ErrRevoked) {
		err = errors.Join(err, dir.discardID())
	}
	return err
}

// serve joins the cluster and executes the leader's orders until parentCtx ends or a fatal error
// occurs.
func serve(parentCtx context.Context, options Options, config identity.Config, dir *agentDirectory, node *spec.Node) error {
	incarnation, err := dir.getIncarnation()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(parentCtx)
	defer fail(nil)
	renewer, err := identity.NewRenewer(config.Credential, dir.path, options.Log)
	if err != nil {
		return err
	}
	metrics, err := monitor.Open(options.Metrics, options.Version, options.Log)
	if err != nil {
		return err
	}
	defer metrics.Close()
	var connection connectionState
	suspensionLog := rate.Sometimes{Interval: time.Minute}
	c, err := client.Dial(config, client.Options{Renewer: renewer, OnServers: func(servers []identity.Member) {
		if err := identity.SaveServers(options.Config, servers); err != nil {
			options.Log.Warn("cannot save the cluster's changed server list; update the configuration file manually", "servers", servers, "error", err)
		}
	}, OnSuspended: func(err error) {
		suspensionLog.Do(func() { options.Log.Warn("waiting for an administrator", "reason", err) })
	}, OnOutage: func(err error) {
		connection.disconnected.Store(err != nil)
		if status.Code(err) == codes.Unauthenticated && !connection.joined.Load() {
			fail(err)
		} else if err != nil {
			options.Log.Warn("waiting for the cluster", "reason", err)
		}
	}})
	if err != nil {
		return err
	}
	defer c.Close()
	defer renewer.Start(c.RenewCertificate)()

	var yarnPort *yarn.Port
	if options.Yarn.Enabled || config.Yarn {
		if yarnPort, err = yarn.Listen(options.Yarn, config.Servers, dir.join("yarn-port")); err != nil {
			return err
		}
		defer yarnPort.Close()
		yarnPort.AddLabels(node)
		go yarnPort.Serve(ctx, c.Yarn, options.Log)
	}
	r, err := newRunner(ctx, options, dir, node, c.Agents, yarnPort)
	if parentCtx.Err() != nil && err != nil {
		return nil // stopped while waiting for the supervisor
	} else if err != nil {
		return err
	}
	nodeStream := client.NewNode(node, incarnation, r.listInheritedTasks()...)
	r.reportNetwork(nodeStream, config.Servers)
	r.health.subscribe(nodeStream.SetUnhealthy)
	r.start(nodeStream.ReportExit, nodeStream.SetCapabilities, fail)
	r.workers.Go(func() { r.extendLeaseDuringOutages(c.ProbeNoQuorum) })
	metrics.RegisterCertificateExpiry(renewer)
	metrics.RegisterSampler(func(samples monitor.Samples) { r.collectMetrics(samples, &connection) })
	metrics.SetReadinessCheck(connection.checkReady)
	fail(c.ServeNode(ctx, nodeStream, r, func() {
		options.Log.Info("joined the cluster", "node", node.Name, "capacity", node.Capacity.Vector().String())
		connection.joined.Store(true)
		if err := dir.setOwner(newDirectoryOwner(config, node)); err != nil {
			fail(err)
		}
	}))
	r.waitForWorkers()
	if parentCtx.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// StopTasks stops all tasks and the supervisor of the agent directory at path, and returns the
// number of tasks that were running. It fails if an agent is using the directory. The next agent
// reports the tasks as lost.
func StopTasks(path string) (int, error) {
	if _, err := os.Stat(path); err != nil {
		return 0, fmt.Errorf("cannot access the agent directory: %w", err)
	}
	dir, err := lockDirectory(path, hclog.NewNullLogger())
	if err != nil {
		return 0, err
	}
	defer dir.close()
	// Only the format version matters here, so a lost state is no obstacle.
	if _, err := dir.readState(stateFile); err != nil && !isStateLost(err) {
		return 0, err
	}
	if !supervisor.HasRunIn(dir.path) {
		return 0, nil
	}
	return stopTasks(dir)
}

func stopTasks(dir *agentDirectory) (runningCount int, _ error) {
	// If the supervisor has died, Connect starts a new one, which kills the orphaned tasks.
	conn, err := supervisor.Connect(context.Background(), dir.path, supervisor.Watchdog{})
	if err == nil {
		for _, record := range conn.Tasks {
			if record.Exit == nil {
				runningCount++
			}
		}
		err = conn.Shutdown()
	}
	if killed, isKilled := errors.AsType[*supervisor.KilledError](err); isKilled {
		return max(runningCount, killed.KilledCount), nil
	}
	return runningCount, err
}
