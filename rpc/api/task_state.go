package api

import "strings"

// Label returns the state's display name, such as "succeeded".
func (s TaskState) Label() string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "TASK_STATE_"))
}
