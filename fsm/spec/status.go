package spec

import (
	"errors"
	"fmt"
)

// Check validates the status. A nil status is valid.
func (s *Status) Check() error {
	if s == nil {
		return nil
	}
	if s.Progress > Million {
		return fmt.Errorf("progress is %d millionths, and the maximum is %d", s.Progress, Million)
	}
	return errors.Join(checkNoUnknownFields(s), CheckText("the app's URL", s.Url),
		CheckText("the master's address", s.Address), CheckText("the app's result", s.Result))
}
