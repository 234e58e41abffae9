package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func TestUnknownFieldIsRejectedAtAnyDepth(t *testing.T) {
	newResources := func() *Resources { return &Resources{Cpu: 1} }
	newTask := func() *Task { return &Task{Command: []string{"true"}} }
	config := DefaultConfig()
	config.Rules = []*Rule{{Match: &Access{}, Queue: "{user}"}}
	config.Queues[0].Queues = []*Queue{{Name: "q", Guaranteed: &Quota{}, Max: &Quota{}, UserMax: &Quota{}, Submit: &Access{}, Admin: &Access{}}}
	for _, value := range []interface {
		proto.Message
		Check() error
	}{
		config,
		&Node{Name: "n", Capacity: newResources()},
		&App{Master: &Master{Resources: newResources(), Task: newTask()}, Files: []*File{{Name: "f"}}},
		&Update{Asks: []*Ask{{Key: "k", Resources: newResources(), Task: newTask()}}, Starts: []*Start{{Task: newTask()}}, Finish: &Finish{}},
	} {
		require.NoError(t, protorange.Range(value.ProtoReflect(), func(path protopath.Values) error {
			if m, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				m.SetUnknown([]byte{0xf8, 0x3f, 1})
				require.ErrorContains(t, value.Check(), "unknown to this release", path.Path)
				m.SetUnknown(nil)
			}
			return nil
		}))
		require.NoError(t, value.Check())
	}
}
