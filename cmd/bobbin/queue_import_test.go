package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

func TestQueueImportSeparatesNotesFromQueueFile(t *testing.T) {
	t.Parallel()
	xmlPath := writeTempFile(t, "<allocations>\n<queue name='a&#x9b;2J&#10;'><weight>2</weight></queue>\n<user name='ann'/></allocations>")
	result := deploytest.Run(t, "queue", "import", xmlPath)
	require.Zero(t, result.Code, result.Stderr)
	assert.Contains(t, deploytest.Run(t, "queue", "check", writeTempFile(t, result.Stdout)).Stdout, "is valid: 2 queues, 1 rule")
	assert.Contains(t, result.Stderr, "Not carried over:\n  "+xmlPath+":3: user ann maxRunningApps\n      There is no limit")
	assert.NotContains(t, result.Stderr, "\u009b")

	jsonResult := deploytest.Run(t, "queue", "import", "-o", "json", xmlPath)
	assert.Empty(t, jsonResult.Stderr)
	report := decodeJSON[struct {
		File  string
		Notes []struct{ Line int }
	}](t, jsonResult.Stdout)
	assert.Equal(t, result.Stdout, report.File)
	assert.Equal(t, 3, report.Notes[len(report.Notes)-1].Line)

	requireFailure(t, deploytest.Run(t, "queue", "import", xmlPath+".missing"), ".missing: no such file")
}
