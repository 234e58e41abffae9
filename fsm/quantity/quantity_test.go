package quantity

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

func TestParse(t *testing.T) {
	for _, test := range []struct {
		name      string
		expected  int64
		spellings []string
	}{
		{"cpu", 500, []string{"0.5", ".5", "500m", " 500 m "}},
		{"cpu", 1001, []string{"1.001"}},
		{"cpu", 0, []string{"0", "0m"}},
		{"memory", 4 << 30, []string{"4g", "4G", "4GB", "4Gi", "4GI", "4 GiB", "4\u00a0gib", "4096m", "4294967296B"}},
		{"memory", 1536 << 20, []string{"1.5GiB"}},
		{"memory", 0, []string{"0", "0.0", "0GiB"}},
		{"gpu", 2, []string{"2", "2.0"}},
	} {
		for _, text := range test.spellings {
			actual, err := Parse(test.name, text)
			require.NoError(t, err)
			assert.Equal(t, test.expected, actual, text)
		}
	}
}

func TestParseRejectsInvalidAmounts(t *testing.T) {
	for _, test := range []struct {
		name, expectedError string
		texts               []string
	}{
		{"cpu", "is not a number of cores", []string{"", "two", "NaN", "1,5", "2g"}},
		{"cpu", "is negative", []string{"-1", "-500m"}},
		{"cpu", "is too large", []string{"1e30", "Inf"}},
		{"cpu", "less than the smallest", []string{"0.0001", "0.5m"}},
		{"memory", "could be bytes or megabytes", []string{"4096", "0.5"}},
		{"memory", "is not a size", []string{"", "g", "NaN", "NaN g", "Inf g", "4 gigs", "1,5g", "1.2.3g", "4 0g", "50%"}},
		{"memory", "is negative", []string{"-1g"}},
		{"memory", "is too large", []string{"5000p", "99999999999999999999999g"}},
		{"memory", "less than one byte", []string{"0.5B"}},
		{"gpu", "is not a whole number", []string{"0.5", "NaN", "1g"}},
		{"gpu", "is too large", []string{"1e19", "Inf"}},
		{"vcores", "use cpu", []string{"1"}},
	} {
		for _, text := range test.texts {
			_, err := Parse(test.name, text)
			assert.ErrorContains(t, err, test.expectedError, "%s %q", test.name, text)
		}
	}
}

func TestFormatRoundTrips(t *testing.T) {
	for _, name := range []string{"cpu", "memory", "gpu"} {
		for _, value := range []int64{0, 1, 1000, 1024, 1<<30 + 1, 1536 << 20, 1 << 45} {
			actual, err := Parse(name, Format(name, value))
			require.NoError(t, err)
			assert.Equal(t, value, actual, name)
		}
	}
	assert.Equal(t, "4096PiB", Format("memory", 1<<62))
}

func TestParseVector(t *testing.T) {
	base := resource.Vector{CPU: 8000, Memory: 1 << 30}
	actual, err := ParseVector(base, "memory = 4 GiB, gpu=1")
	require.NoError(t, err)
	assert.Equal(t, "8 cpu, 4 GiB, 1 gpu", actual.String())

	for text, expectedError := range map[string]string{"": "NAME=AMOUNT", "cpu:4": "NAME=AMOUNT", "cpu=1,cpu=2": "twice", "memory=8": "no unit"} {
		_, err := ParseVector(base, text)
		assert.ErrorContains(t, err, expectedError)
	}
}
