package queuefile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestFormatMatchesHandWrittenFile(t *testing.T) {
	_, expected, _ := strings.Cut(readFullExample(t), "\n")
	actual, err := Format(mustParse(t, expected))
	require.NoError(t, err)
	assert.Equal(t, expected, string(actual))
}

// Every file that Parse accepts round-trips through Format, and every error names the file.
func FuzzRoundTrip(f *testing.F) {
	f.Add(readFullExample(f))
	f.Add(`queues: [{name: "null", submit: {}, admin: {users: ["*", "true"]}, user_max: {}, max: {memory: 1025B, "null": 1}}]`)
	f.Add(`{settings: {unused_expiry: 8784h, locality_wait: 1h0m1.001s}, rules: [{users: [], queue: "{user}"}]}`)
	f.Add(`queues: [{name: a, guaranteed: 0.0001%, weight: 999999.999, preempt_after: 0, max_apps: 0, max: {cpu: 0.001}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		config, err := Parse("q.yaml", []byte(text))
		if err != nil {
			require.Regexp(t, `^q\.yaml(:\d+)?: `, err.Error())
			return
		}
		formatted, err := Format(config)
		require.NoError(t, err)
		reparsed := mustParse(t, string(formatted))
		requireEqualConfig(t, config, reparsed)
		require.Empty(t, Diff(config, reparsed))
	})
}

// A field added to the configuration must be added to Format, and so to Diff.
func TestFormatCoversEveryField(t *testing.T) {
	const nameAndChildren = 2
	assert.Len(t, queueFields(new(spec.Queue)), new(spec.Queue).ProtoReflect().Descriptor().Fields().Len()-nameAndChildren)
	assert.Len(t, listSettings(new(spec.Settings)), new(spec.Settings).ProtoReflect().Descriptor().Fields().Len())
}
