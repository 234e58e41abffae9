package yarn

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestTimeLimitCountsAsFailureOnlyIfContainerWasStarted(t *testing.T) {
	report := &spec.Report{Outcome: spec.Outcome_OUTCOME_TIME_LIMIT, Message: "it reached its time limit of 1h"}
	status, _ := toExitStatus(report, 0)
	assert.EqualValues(t, exitAborted, status)

	report.Exit = &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}
	status, diagnostics := toExitStatus(report, 0)
	assert.EqualValues(t, 143, status)
	assert.Equal(t, "the container was stopped: it reached its time limit of 1h", diagnostics)
}
