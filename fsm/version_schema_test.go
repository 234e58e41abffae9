package fsm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// collectSchema adds every field and enum value that is reachable from message to numbers.
func collectSchema(message protoreflect.MessageDescriptor, numbers map[protoreflect.FullName]int32) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if _, isVisited := numbers[field.FullName()]; isVisited {
			continue
		}
		numbers[field.FullName()] = int32(field.Number())
		if field.IsMap() {
			field = field.MapValue()
		}
		if field.Message() != nil {
			collectSchema(field.Message(), numbers)
		} else if enum := field.Enum(); enum != nil {
			for j := range enum.Values().Len() {
				numbers[enum.Values().Get(j).FullName()] = int32(enum.Values().Get(j).Number())
			}
		}
	}
}

func TestEveryStoredFieldHasMinVersion(t *testing.T) {
	numbers := map[protoreflect.FullName]int32{}
	collectSchema((&record.Entry{}).ProtoReflect().Descriptor(), numbers)
	collectSchema((&record.Item{}).ProtoReflect().Descriptor(), numbers)
	for name := range minVersions {
		assert.Contains(t, numbers, name, "minVersions lists a name that is not stored")
		delete(numbers, name)
	}
	var actual []string
	for name, number := range numbers {
		actual = append(actual, fmt.Sprintf("%s=%d", name, number))
	}
	slices.Sort(actual)
	schema, err := os.ReadFile("testdata/format-1/schema.txt")
	require.NoError(t, err)
	require.Equal(t, strings.Fields(string(schema)), actual, "add each new field and enum value to minVersions, and never remove or renumber a released one")
}

// FindRequiredVersion returns the oldest version that can represent a snapshot of s. It is exported
// for the tests in package fsm_test.
func FindRequiredVersion(s *State) Version {
	required := Version1
	for item := range s.snapshotItems() {
		required = max(required, minVersions[findNewestName(item.ProtoReflect())])
	}
	return required
}
