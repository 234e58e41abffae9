package yarn

import (
	"encoding/json"
	"math"

	"github.com/bobbin-sched/bobbin/fsm"
)

// An allocateCheckpoint records which grants and reports have been sent to an application master.
// It is stored as JSON in App.Checkpoint, so its field names and those of position must not change.
//
// Allocate responses are not stored. A response is rebuilt from the grants and reports between
// Received and Sent, which stay in the state until the master's next call acknowledges them.
type allocateCheckpoint struct {
	Attempt uint32
	// Response is the ID of the last allocate response, which covers the range (Received, Sent].
	Response       int32
	Received, Sent position
	// Blacklist holds the blacklisted hosts and racks as the master named them, sorted.
	Blacklist []string `json:",omitempty"`
}

// A position is a cursor in an app's grants and reports: the last container ID and the last report
// sequence number.
type position struct {
	Container fsm.ContainerID
	Report    uint64
}

// maxResponseItems limits the grants in one allocate response and, separately, its reports.
const maxResponseItems = 2000

func decodeCheckpoint(app *fsm.App) (checkpoint allocateCheckpoint) {
	if json.Unmarshal(app.Checkpoint, &checkpoint) != nil {
		return allocateCheckpoint{} // the app has had no master, or a gRPC master wrote the checkpoint
	}
	return checkpoint
}

func (c allocateCheckpoint) encode() []byte {
	encoded, _ := json.Marshal(c) // cannot fail: c has only strings and numbers
	return encoded
}

func nextResponseID(id int32) int32 { return (id + 1) & math.MaxInt32 }

// findReceivedPosition returns the position of a master whose last received response is
// lastResponseID. missed is true if the master did not receive the latest response, which must then
// be resent.
func (c allocateCheckpoint) findReceivedPosition(lastResponseID int32) (_ position, missed bool, _ error) {
	switch {
	case lastResponseID == c.Response:
		return c.Sent, false, nil
	case c.Response == 0:
		return position{}, false, masterNotRegistered.Errorf("the master has registered again since response %d", lastResponseID)
	case nextResponseID(lastResponseID) == c.Response:
		return c.Received, true, nil
	}
	return position{}, false, invalidMasterRequest.Errorf("the request acknowledges response ID %d, but the last response sent was %d", lastResponseID, c.Response)
}

// advance returns the end position of a response that starts at p. A response never includes a
// report for a container whose grant comes after that end.
func (p position) advance(state *fsm.State, app *fsm.App) position {
	var grantCount, reportCount int
	for c := range state.ContainersAfter(app, p.Container) {
		p.Container = c.ID
		grantCount++
		if grantCount == maxResponseItems {
			break
		}
	}
	for report := range app.ReportsAfter(p.Report) {
		reportCount++
		if reportCount > maxResponseItems || fsm.ContainerID(report.Container) > p.Container {
			break
		}
		p.Report = report.Seq
	}
	return p
}
