package console

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestTimelineUsesWallClockTimes(t *testing.T) {
	// An outage of an hour, which the cluster clock omits, separates the two containers.
	const submittedUnixMs, hourMs = 1_800_000_000_000, 3_600_000
	detail := &api.AppDetail{NowMs: 500, Info: &api.AppInfo{Id: 1, SubmittedUnixMs: submittedUnixMs, ElapsedMs: hourMs + 500}}
	ended := &api.EndedContainer{Id: 1, GrantedMs: 10, EndedMs: 90, GrantedUnixMs: submittedUnixMs + 10, EndedUnixMs: submittedUnixMs + 90}
	const grantedUnixMs = submittedUnixMs + hourMs + 200
	live := &api.Container{Id: 2, Busy: true, GrantedMs: 200, SinceMs: 200, GrantedUnixMs: grantedUnixMs, SinceUnixMs: grantedUnixMs, ElapsedMs: 300}

	timeline := buildTimeline(detail, []*api.Container{live}, []*api.EndedContainer{ended})
	assert.EqualValues(t, submittedUnixMs, timeline.Epoch)
	assert.Equal(t, []float64{10, 90, hourMs + 200, hourMs + 500},
		[]float64{timeline.Spans[0].Start, *timeline.Spans[0].End, timeline.Spans[1].Start, timeline.End})
}
