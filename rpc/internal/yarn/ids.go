package yarn

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

func (k signingKey) toAppID(app fsm.AppID) *hadoop.AppID {
	return hadoop.NewAppID(k.GetUnixMs(), uint64(app))
}

// resolveAppID converts id to a Bobbin app ID. It rejects an ID with another cluster's timestamp,
// whose number may equal that of a local app.
func (k signingKey) resolveAppID(id *hadoop.AppID) (fsm.AppID, error) {
	app := fsm.AppID(id.BobbinID())
	if expected := k.toAppID(app); expected.Stamp != id.GetStamp() || expected.Number != id.GetNumber() {
		return 0, appNotFound.Errorf("%s is not an app of this cluster", id.Text())
	}
	return app, nil
}

func (k signingKey) toAttemptID(app fsm.AppID, attempt uint32) *hadoop.AttemptID {
	return &hadoop.AttemptID{App: k.toAppID(app), Number: int32(attempt)}
}

func (k signingKey) toContainerID(app fsm.AppID, attempt uint32, id fsm.ContainerID) *hadoop.ContainerID {
	return &hadoop.ContainerID{Attempt: k.toAttemptID(app, attempt), Number: int64(id)}
}

// getCurrentAttempt returns the attempt number of app. An unmanaged master is attempt 1.
func getCurrentAttempt(app *fsm.App) uint32 { return max(app.Attempts, 1) }
