package spec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExitDescribeAndSucceeded(t *testing.T) {
	assert.True(t, (&Exit{}).Succeeded())
	assert.False(t, (*Exit)(nil).Succeeded())
	for expected, exit := range map[string]*Exit{
		"exited with 3":                      {Code: 3},
		"died of signal 9":                   {Signal: 9},
		"could not be started: no such file": {Cause: Exit_CAUSE_NOT_STARTED, Message: "no such file"},
		"was stopped":                        {Cause: Exit_CAUSE_STOPPED},
		"ran out of memory":                  {Cause: Exit_CAUSE_OUT_OF_MEMORY},
		"timed out":                          {Cause: Exit_CAUSE_TIMED_OUT},
		"was lost":                           {Cause: Exit_CAUSE_LOST},
	} {
		assert.Equal(t, expected, exit.Describe())
		assert.False(t, exit.Succeeded(), expected)
	}
}

func TestTrimKeepsOutputTail(t *testing.T) {
	long := "first" + strings.Repeat("x", MaxMessageBytes) + "last"
	exit := &Exit{Message: long, LastOutput: []byte(long)}
	exit.Trim()
	assert.Equal(t, long[:MaxMessageBytes-3]+"…", exit.Message)
	assert.Equal(t, long[len(long)-MaxMessageBytes:], string(exit.LastOutput))
}
