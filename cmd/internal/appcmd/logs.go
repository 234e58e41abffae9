package appcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/taskoutput"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type logsFlags struct {
	follow, timestamps bool
	taskName           string
	tailLineCount      int
}

func newLogsCommand() *cobra.Command {
	var flags logsFlags
	cmd := withAppArg(&cobra.Command{
		Use:   "logs APP",
		Short: "Print the output of an app's tasks",
		Long: `Print the tasks' standard output to standard output, and their standard error to
standard error. A line never holds the text of two tasks. The output of one task, or
of a job with --parallel 1, is copied byte for byte to a pipe or file. On a terminal,
colors are preserved and all other control sequences are escaped.

The command fails if some output is missing, or if the task of --task does not exist
or has not started.

With -o json, each chunk of output is one JSON object on its own line.`,
		Example: `  bobbin app logs app-17
  bobbin app logs -f --tail 20 --timestamps app-17
  bobbin app logs --task 3 app-17 > task-3.out`,
	}, flags.printLogs)
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "stream new output until the app ends")
	cmd.Flags().StringVar(&flags.taskName, "task", "", "print only the task with this `name`; \"bobbin run\" names each task by its index")
	cmd.Flags().IntVar(&flags.tailLineCount, "tail", 0, "start with the last `N` lines, over all nodes and both streams (default: all)")
	cmd.Flags().BoolVarP(&flags.timestamps, "timestamps", "t", false, "prefix each line with the time at which its node read it")
	return cmd
}

// A logPrinter is a taskoutput.Printer or taskoutput.JSONPrinter.
type logPrinter interface {
	PrintPage(*api.LogsResponse) error
	StartNewLine() io.Writer
	Flush() error
}

func (f *logsFlags) printLogs(cmd *cobra.Command, c *client.Client, appID uint64) error {
	if f.tailLineCount < 0 {
		return fmt.Errorf("--tail %d is negative; omit it to print all the output", f.tailLineCount)
	}
	ctx := cmd.Context()
	app, err := c.Apps.Get(ctx, &api.GetAppRequest{App: appID})
	if err != nil {
		return err
	}
	reader := &logReader{client: c, gapNodes: map[string]bool{}}
	request := &api.LogsRequest{App: appID, Follow: f.follow, Timestamps: f.timestamps}
	if cmd.Flags().Changed("task") {
		request.Task = &f.taskName
		if reader.onlyNode, err = locateTask(ctx, c, appID, f.taskName, f.follow); err != nil {
			return err
		}
	}
	var printer logPrinter = taskoutput.NewJSONPrinter(cmd.OutOrStdout(), cmd.ErrOrStderr(), f.timestamps)
	if !output.IsJSON(cmd) {
		isSequential := request.Task != nil || slices.Contains(app.Info.Tags, job.SequentialTag)
		printer = taskoutput.NewPrinter(cmd.OutOrStdout(), cmd.ErrOrStderr(), taskoutput.Options{Sequential: isSequential, PrefixTime: f.timestamps})
	}

	hasTail := cmd.Flags().Changed("tail")
	if hasTail {
		request.Offsets, err = reader.printTail(ctx, request, f.tailLineCount, printer)
	}
	if err == nil && (!hasTail || f.follow) {
		err = reader.readPages(ctx, request, printer.PrintPage)
	}
	err = cmp.Or(err, printer.Flush(), reader.checkComplete())
	if err == nil && request.Task != nil && !reader.hasOutput {
		err = checkTaskStarted(ctx, c, appID, f.taskName)
	}
	if err != nil {
		printer.StartNewLine()
	}
	return err
}

// A logReader streams an app's output, and records what it has seen and missed.
type logReader struct {
	client    *client.Client
	onlyNode  string // if not empty, no other node has output that was requested
	hasOutput bool
	gapNodes  map[string]bool
}

func (r *logReader) readPages(ctx context.Context, request *api.LogsRequest, handle func(*api.LogsResponse) error) error {
	return r.client.StreamLogs(ctx, request, func(page *api.LogsResponse) error {
		if r.onlyNode != "" && r.onlyNode != page.Node {
			page.Gap = ""
		}
		if page.Gap != "" {
			r.gapNodes[page.Node] = true
		}
		r.hasOutput = r.hasOutput || len(page.Output) > 0
		return handle(page)
	})
}

// printTail prints the last lineCount lines that request selects. It returns the offsets that follow them.
func (r *logReader) printTail(ctx context.Context, request *api.LogsRequest, lineCount int, printer logPrinter) (map[string]uint64, error) {
	// A node reports its offset only with some output, so at least one line is requested.
	tailRequest := &api.LogsRequest{App: request.App, Task: request.Task, TailLines: uint64(max(lineCount, 1)), Timestamps: true}
	tail, offsets := taskoutput.NewTail(lineCount), map[string]uint64{}
	err := r.readPages(ctx, tailRequest, func(page *api.LogsResponse) error {
		tail.AddPage(page)
		offsets[page.Node] = page.Next
		return printer.PrintPage(&api.LogsResponse{Node: page.Node, Gap: page.Gap})
	})
	for _, page := range tail.Finish() {
		if err == nil {
			err = printer.PrintPage(page)
		}
	}
	return offsets, err
}

func (r *logReader) checkComplete() error {
	if len(r.gapNodes) == 0 {
		return nil
	}
	nodeNames := spec.Truncate(strings.Join(slices.Sorted(maps.Keys(r.gapNodes)), ", "), spec.MaxTextBytes)
	return output.WithCode(output.CodeUnavailable, fmt.Errorf("the output from %s is incomplete; output is stored only on its node, so check `bobbin node list`", nodeNames))
}
