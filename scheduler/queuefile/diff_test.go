package queuefile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDiff(t *testing.T) {
	from := mustParse(t, `
queues:
  - {name: a, weight: 2, max: 50%, queues: [{name: old, queues: [{name: older}]}]}
  - {name: b, submit: {users: [ann]}}
`)
	to := mustParse(t, `
settings: {locality_wait: 1m}
queues:
  - {name: b, submit: {users: [ann, bob]}, preemptable: false}
  - {name: a, weight: 2.5}
  - {name: c, max: {memory: 4g}, queues: [{name: d}]}
rules: [{groups: [data], queue: b}]
`)
	var descriptions []string
	for _, change := range Diff(from, to) {
		descriptions = append(descriptions, change.String())
	}
	assert.Equal(t, []string{
		"settings: locality_wait changed from 3s to 1m",
		"root: order of queues changed from [a, b] to [b, a]",
		"root.b: preemptable set to false",
		"root.b: submit changed from {users: [ann]} to {users: [ann, bob]}",
		"root.a: max no longer set (was 50%)",
		"root.a: weight changed from 2 to 2.5",
		"root.a.old: removed",
		"root.a.old.older: removed",
		"root.c: added, with {max: {memory: 4GiB}}",
		"root.c.d: added",
		"rules: set to {groups: [data], queue: b}",
	}, descriptions)
}
