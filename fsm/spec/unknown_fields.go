package spec

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// checkNoUnknownFields rejects a message with fields from a later release. In the log they would be
// ignored now, but take effect on replay after an upgrade.
func checkNoUnknownFields[M protoreflect.ProtoMessage](messages ...M) error {
	for _, message := range messages {
		if m := message.ProtoReflect(); len(m.GetUnknown()) > 0 {
			return fmt.Errorf("%s has a field that is unknown to this release; upgrade the servers first", m.Descriptor().Name())
		}
	}
	return nil
}
