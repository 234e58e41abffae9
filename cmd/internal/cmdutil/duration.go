package cmdutil

import (
	"errors"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

// A Duration is the value of a flag that accepts days and weeks, such as 7d, in addition to the
// units of time.ParseDuration. It implements pflag.Value.
type Duration time.Duration

// String returns "0" for the zero value, so that pflag shows no default for it.
func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return str2duration.String(time.Duration(*d))
}

// Type returns the placeholder shown in the flag's usage.
func (*Duration) Type() string { return "duration" }

// Set parses and stores text.
func (d *Duration) Set(text string) error {
	duration, err := str2duration.ParseDuration(text)
	if err != nil {
		return errors.New("must be a duration with a unit, such as 90s, 15m, 12h, 7d or 2w")
	}
	*d = Duration(duration)
	return nil
}
