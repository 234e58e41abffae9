package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// errOutputWrite wraps an error from the Display.
var errOutputWrite = errors.New("cannot write the tasks' output")

// An outputGap identifies a reason that part of one node's output is missing.
type outputGap struct{ node, reason string }

// streamOutput copies an app's output to display until the app has ended. If display fails, as it
// does when a pipe to `head` closes, streamOutput calls abortJob. It records each gap in seenGaps
// and shows it only once, because a task that writes faster than it is read causes many.
func streamOutput(ctx context.Context, c *client.Client, appID uint64, display Display, seenGaps map[outputGap]bool, abortJob context.CancelCauseFunc) error {
	err := c.StreamLogs(ctx, &api.LogsRequest{App: appID, Follow: true}, func(page *api.LogsResponse) error {
		if gap := (outputGap{page.Node, page.Gap}); seenGaps[gap] {
			page.Gap = ""
		} else if gap.reason != "" {
			seenGaps[gap] = true
		}
		if err := display.ShowOutput(page); err != nil {
			err = fmt.Errorf("%w: %w", errOutputWrite, err)
			abortJob(err)
			return err
		}
		return nil
	})
	if err != nil && ctx.Err() == nil && !errors.Is(err, errOutputWrite) {
		err = fmt.Errorf("cannot fetch the tasks' output: %w", err)
		display.ShowNote(err.Error())
	}
	return err
}
