package appcmd

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTruncatedContainerTableListsPreemptionNoticesFirst(t *testing.T) {
	var report appDetailReport
	for id := range uint64(maxTableRows + 3) {
		report.LiveContainers = append(report.LiveContainers, containerReport{ID: id, Busy: true})
	}
	report.LiveContainers[maxTableRows+2].Notice = &preemptionNoticeReport{DeadlineMs: 9000}
	var text strings.Builder
	require.NoError(t, report.printText(&text))
	assert.Regexp(t, `NOTICE\n52 .* preempted in 9s\n0 `, text.String())
	assert.Contains(t, text.String(), "and 3 more")
}
