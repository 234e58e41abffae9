package runcmd

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsMisspelling(t *testing.T) {
	for _, pair := range [][2]string{{"gpus", "gpu"}, {"gup", "gpu"}, {"zon", "zone"}, {"A100", "a100"}, {"licence", "licences"}, {"esat", "east"}} {
		assert.True(t, isMisspelling(pair[0], pair[1]), pair)
	}
	for _, pair := range [][2]string{{"tpu", "gpu"}, {"vgpu", "gpu"}, {"a10g", "a10"}, {"west", "east"}, {"rack-b", "rack-a"}, {"ab", "a"}, {"", "a"}} {
		assert.False(t, isMisspelling(pair[0], pair[1]), pair)
	}
}
