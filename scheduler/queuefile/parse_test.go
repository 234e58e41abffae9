package queuefile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func mustParse(t *testing.T, text string) *spec.Config {
	t.Helper()
	config, err := Parse("q.yaml", []byte(text))
	require.NoError(t, err)
	return config
}

func readFullExample(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(tb, err)
	return string(text)
}

func requireEqualConfig(t *testing.T, expected, actual *spec.Config) {
	t.Helper()
	require.True(t, expected.EqualVT(actual), "expected %v\n  actual %v", expected, actual)
}

func TestParseEveryKey(t *testing.T) {
	actual, err := Load("testdata/full.yaml")
	require.NoError(t, err)
	ann := &spec.Access{Users: []string{"ann"}, Groups: []string{"data"}}
	requireEqualConfig(t, &spec.Config{
		Settings: &spec.Settings{
			PreemptionGraceMs: 90_000, LocalityWaitMs: 500, NodeExpiryMs: 30_000, MasterExpiryMs: 120_000, UnusedExpiryMs: 3_600_000,
		},
		Queues: []*spec.Queue{{
			Name:           "prod",
			Guaranteed:     &spec.Quota{Fraction: new(int64(600_000))},
			Max:            &spec.Quota{Fraction: new(int64(800_000))},
			Weight:         new(int64(2500)),
			PreemptAfterMs: new(int64(30_000)),
			Protected:      true,
			Submit:         ann,
			Admin:          &spec.Access{Groups: []string{"ops"}},
			Queues: []*spec.Queue{{
				Name:           "etl",
				Order:          new(spec.Queue_ORDER_FIFO),
				UserShare:      new(int64(250_000)),
				UserMax:        &spec.Quota{Amounts: map[string]int64{"memory": 64 << 30}},
				MaxApps:        new(uint32(50)),
				MaxMasterShare: new(int64(125_000)),

				DefaultTimeLimitMs: new(int64(5_400_000)),
				MaxTimeLimitMs:     new(int64(0)),
			}},
		}, {
			Name:   "default",
			Max:    &spec.Quota{Amounts: map[string]int64{"cpu": 500, "gpu": 0, "memory": 1536 << 20}},
			Weight: new(int64(0)),
		}},
		Rules: []*spec.Rule{{Match: ann, Queue: "prod.etl"}, {Queue: "teams.{group}"}},
	}, actual)
}

func TestOmittedKeysHaveDefaults(t *testing.T) {
	expected := spec.DefaultConfig()
	requireEqualConfig(t, expected, mustParse(t, "settings:\nrules:\n"))
	expected.Settings.LocalityWaitMs = 0
	requireEqualConfig(t, expected, mustParse(t, "settings: {locality_wait: 0}"))
}

func TestParseAcceptsEncodingsAndSpellings(t *testing.T) {
	canonical := readFullExample(t)
	encodeUTF16 := func(high, low int) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + canonical)) {
			out = append(out, byte(unit>>high), byte(unit>>low))
		}
		return string(out)
	}
	variants := map[string]string{
		"UTF-16BE": encodeUTF16(8, 0),
		"UTF-16LE": encodeUTF16(0, 8),
		"BOM":      "\ufeff" + canonical,
		"markers":  "---\n" + canonical + "...\n---\n",
	}
	for _, spelling := range [][2]string{
		{"\n", "\r\n"}, {"\n", "\r"}, {"\n", "  \n"},
		{"64GiB", "64g"}, {"64GiB", "64 GiB"}, {"64GiB", "64\u00a0GB"}, {"64GiB", "64Gi"}, {"1536MiB", "1.5G"},
		{"cpu: 0.5", "cpu: 500m"}, {"60%", "60 %"}, {"60%", `"60.0%"`},
		{"1m30s", "90s"}, {"1m30s", "1m 30 s"}, {"1m30s", "1.5m"},
		{"false", "No"}, {"fifo", "FIFO"}, {"[ann]", "ann"}, {"max_apps: 50", "max_apps: '50'"},
	} {
		require.Contains(t, canonical, spelling[0])
		variants[spelling[1]] = strings.ReplaceAll(canonical, spelling[0], spelling[1])
	}
	for name, text := range variants {
		t.Run(name, func(t *testing.T) { requireEqualConfig(t, mustParse(t, canonical), mustParse(t, text)) })
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	requireEqualConfig(t, mustParse(t, `
queues:
  - {name: a, weight: 3, order: fifo, max: {cpu: 4}}
  - {name: b, weight: 2, order: fifo, max: {cpu: 4}, user_max: {cpu: 4}}
`), mustParse(t, `
x-team: &team {weight: 2, order: fifo, max: &small {cpu: 4}}
queues:
  - &a {name: a, weight: 3, <<: *team}
  - {<<: [*team, *a], name: b, user_max: *small}
`))
}

func TestNamesAreNotTypeConverted(t *testing.T) {
	config := mustParse(t, "queues: [{name: 007}, {name: no}, {name: 1e3}]")
	assert.Equal(t, "007 no 1e3", config.Queues[0].Name+" "+config.Queues[1].Name+" "+config.Queues[2].Name)
}

func TestDecimalsRoundDownWithoutFloatError(t *testing.T) {
	var text strings.Builder
	text.WriteString("queues:\n")
	for i := range 6 {
		fmt.Fprintf(&text, "  - {name: q%d, guaranteed: 16.66667%%, weight: 0.29}\n", i)
	}
	assert.EqualValues(t, 290, mustParse(t, text.String()).Queues[0].GetWeight())
}

func TestQueueErrors(t *testing.T) {
	for line, expectedError := range map[string]string{
		"guarantee: 5%":                 `unknown key "guarantee" in an item of queues; did you mean "guaranteed"?`,
		"maxApps: 5":                    `did you mean "max_apps"?`,
		"capacity: 5%":                  "the valid keys are admin, default_time_limit, guaranteed, max,",
		"name: b":                       `"name" is given twice; the first is on line 2`,
		"max: {cpu: 1, cpu: 2}":         `"cpu" is given twice`,
		"max: {memory: 4096}":           "could be bytes or megabytes",
		"max: {memory:4g}":              "put a space after the colon",
		"max: {memory: 9999999p}":       "too large",
		"max: {memory: NaNg}":           "not a size",
		"max: {cpu: .nan}":              "not a number of cores",
		"max: {cpu: -1}":                "negative",
		"max: {vcores: 1}":              "use cpu",
		"max: {gpu: 1.5}":               "not a whole number",
		"max: 60":                       "is ambiguous",
		"max: 64GiB":                    "is ambiguous",
		"max: 101%":                     "from 0% to 100%",
		"max: NaN%":                     "from 0% to 100%",
		"max: 1,5%":                     "from 0% to 100%",
		"max:":                          "has no value",
		"user_share: 0.25":              "percentage with a % sign",
		"weight: -1":                    "from 0 to 1000000",
		"weight: NaN":                   "from 0 to 1000000",
		"weight: 1e400":                 "from 0 to 1000000",
		"weight: 0.0001":                "smallest nonzero value, 0.001",
		"weight: [1]":                   "single value",
		"preempt_after: 30":             "write 30s or 30ms",
		"preempt_after: -5s":            "negative",
		"preempt_after: 1 30s":          "must be a duration",
		"preempt_after: NaN":            "must be a duration",
		"preempt_after: 9999999999h":    "366 days",
		"preempt_after: 10us":           "whole number of milliseconds",
		"preemptable: maybe":            "true or false",
		"order: lifo":                   "fair or fifo",
		"max_apps: 4294967296":          "from 0 to 4294967295",
		"max_apps: 1.5":                 "whole number",
		"submit:":                       "allows all users",
		"submit: {user: [ann]}":         `did you mean "users"?`,
		"submit: {users: ['a b']}":      `user name "a b"`,
		"submit: {users: [*]}":          `write "*" in quotes`,
		"queues: {name: b}":             "must be a list",
		"queues: [b]":                   "must be a mapping",
		"queues: [{weight: 1}]":         `is missing the required key "name"`,
		"queues: [{name: b.c}]":         "not with dots",
		"queues: [{name: b},{name: b}]": "duplicate queue name",
		"queues: &q [{queues: *q}]":     "a node that contains it",
		"max: {cpu: 1":                  "check the indentation and brackets",
	} {
		_, err := Parse("q.yaml", []byte("queues:\n  - name: a\n    "+line+"\n"))
		require.ErrorContains(t, err, expectedError, line)
		assert.ErrorContains(t, err, "q.yaml:3: ", line)
	}
}

func TestFileErrors(t *testing.T) {
	var exponentialAliases strings.Builder
	exponentialAliases.WriteString("x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 30; i++ {
		fmt.Fprintf(&exponentialAliases, "x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, test := range []struct{ text, expectedError string }{
		{"# nothing\n", "q.yaml:1: the file is empty"},
		{"- name: a\n", "q.yaml:1: the file must be a mapping"},
		{"\nqueue: []\n", `q.yaml:2: unknown key "queue" in the file; did you mean "queues"?`},
		{"settings: {}\nqueues: []\n", "q.yaml:2: there must be at least one queue"},
		{"settings:\n  locality_wait: 1s\n  node_expiry: 5ms\n", "q.yaml:3: node_expiry must be at least 1s"},
		{"queues: [{name: a}]\n---\nqueues: [{name: b}]\n", "q.yaml:2: a second YAML document"},
		{"queues:\n\t- name: a\n", "q.yaml:2: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"# caf\xe9\nqueues: []\n", "save the file as plain text in UTF-8"},
		{"settings:\n  locality_wait:\u00a03s\n", "no-break space"},
		{"queues: *missing\n", "q.yaml: not valid YAML: unknown anchor 'missing'"},
		{"rules:\n  - users: [ann]\n    queue: nowhere\n", "q.yaml:3: a rule names root.nowhere"},
		{"rules:\n  - queue: {user}\n", "q.yaml:2: queue must be a single value; if it is text"},
		{"queues:\n- {name: a, guaranteed: 60%}\n- name: b\n  guaranteed: 41%\n", "q.yaml:4: queue root.b: the guarantees under root add up to more than 100%"},
		{"queues:\n- name: a\n  guaranteed: {cpu: 4}\n  queues:\n  - name: b\n    guaranteed: {cpu: 5}\n", "q.yaml:6: queue root.a.b: the guarantees under root.a add up to 5 cpu, above its guarantee of 4 cpu"},
		{exponentialAliases.String(), "q.yaml:7: aliases expand the file to more than 4 MiB"},
		{strings.Repeat("#", MaxBytes+1), "q.yaml: the file is larger than the limit of 8 MiB"},
	} {
		_, err := Parse("q.yaml", []byte(test.text))
		assert.ErrorContains(t, err, test.expectedError)
	}
}

func TestLoadErrorIncludesPath(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent.yaml"), "/dev/zero"} {
		_, err := Load(path)
		assert.ErrorContains(t, err, path)
	}
}
