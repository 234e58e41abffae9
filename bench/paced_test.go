package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestPacerMeasuresLatencyFromDueTime(t *testing.T) {
	p := newPacer(Options{}, nil)
	p.start(nil, time.Minute)
	p.startTime = p.startTime.Add(-time.Hour)
	p.dueTimes[askID{7, "a"}] = []time.Duration{0, 20 * time.Minute, 40 * time.Minute}

	p.recordGrants(&loadgen.Master{Master: &client.Master{App: 7}}, &api.MasterNews{Grants: []*api.Container{{Key: "a"}, {Key: "other"}, {Key: "a"}}})
	latencies, waiting := p.takeLatencies()
	assert.InEpsilonSlice(t, []float64{ToMilliseconds(40 * time.Minute)}, latencies, 0.1, "the first grant was due during the warm-up, so it must not be timed")
	assert.Equal(t, 1, waiting)
}
