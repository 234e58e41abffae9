// Example is a complete application master. It runs each of its arguments as a shell command, in at
// most four containers, which it reuses.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func main() {
	if err := runApp(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

// runApp submits an app, runs commands in it as its master, and ends it with their result.
func runApp(commands []string) error {
	cluster, err := client.Open()
	if err != nil {
		return err
	}
	defer cluster.Close()
	master, err := cluster.Submit(context.Background(), &spec.App{Name: "example"})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	failure := runCommands(ctx, master, commands)
	stop()
	return errors.Join(failure, master.Finish(context.Background(), failure))
}

// runCommands runs each command as a task. It requeues a task that is preempted or lost, and
// returns an error at the first task that fails.
func runCommands(ctx context.Context, master *client.Master, commands []string) error {
	p, err := pool.New(ctx, master, pool.Options{})
	if err != nil {
		return err
	}
	shells, err := p.Group(&spec.Ask{Key: "shells", Resources: &spec.Resources{Cpu: 500, Memory: 128 << 20}})
	if err != nil {
		return err
	}
	shells.Limit(4)
	for i, command := range commands {
		err = errors.Join(err, shells.Run(&spec.Task{Name: fmt.Sprint(i), Command: []string{"sh", "-c", command}, KeepContainer: true}))
	}
	for remaining := len(commands); remaining > 0 && err == nil; {
		var events []pool.Event
		events, err = p.Next(ctx)
		for _, e := range events {
			switch {
			case e.Interrupted():
				err = errors.Join(err, shells.Run(e.Task))
			case e.Failed():
				return fmt.Errorf("task %s %s", e.Task.Name, e.Exit.Describe())
			case e.Kind == pool.TaskEnded && e.Outcome == spec.Outcome_OUTCOME_FINISHED:
				fmt.Printf("task %s finished in container %d on %s\n", e.Task.Name, e.Container.ID, e.Container.Node)
				remaining--
			}
		}
	}
	return err
}
