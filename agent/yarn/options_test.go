package yarn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSetVariableDoesNotSplitValue(t *testing.T) {
	var options Options
	require.NoError(t, options.SetVariable(`JAVA_TOOL_OPTIONS=-agentlib:jdwp=server=y,suspend=n`))
	assert.Equal(t, map[string]string{"JAVA_TOOL_OPTIONS": "-agentlib:jdwp=server=y,suspend=n"}, options.Env)
	assert.ErrorContains(t, options.SetVariable("JAVA_HOME"), "NAME=VALUE")
}
