package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkOverloadedHour simulates 20 queues that preempt one another on 100 nodes, with demand at
// about 150% of capacity.
func BenchmarkOverloadedHour(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var file strings.Builder
	file.WriteString("until: 1h\nnodes: [{name: w, count: 100, resources: {cpu: 32, memory: 128GiB}}]\nqueues:\n")
	for q := range 20 {
		fmt.Fprintf(&file, "- {name: q%d, weight: %d, preempt_after: 30s}\n", q, 1+q%3)
	}
	file.WriteString("events:\n")
	for at := 0; at < 3600; at += 15 {
		fmt.Fprintf(&file, "- {at: %ds, submit: {app: a%[1]d, queue: q%d}}\n", at, random.IntN(20))
		fmt.Fprintf(&file, "- {at: %ds, ask: {app: a%[1]d, total: %d, resources: {cpu: %d, memory: 4GiB}, runtime: %ds}}\n",
			at, 1+random.IntN(160), 1+random.IntN(5), 1+random.IntN(600))
	}
	scenario, err := Parse("hour.yaml", []byte(file.String()))
	require.NoError(b, err)
	for b.Loop() {
		_, err := Run(scenario, nil)
		require.NoError(b, err)
	}
}
