package spec

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,252}$`)

// CheckName returns an error unless name is safe in a file path, a certificate and a terminal. kind
// is "server", "node", "user" or "group".
func CheckName(kind, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%s name %.80q must be 1 to 253 characters from A-Z a-z 0-9 _ . @ - and must not start with . @ or -", kind, name)
	}
	return nil
}

// CheckText returns an error unless text is valid UTF-8 of at most MaxTextBytes bytes with no control
// characters. subject names the value in the error.
func CheckText(subject, text string) error {
	switch {
	case len(text) > MaxTextBytes:
		return newLimitError("bytes in "+subject, len(text), MaxTextBytes)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s %q is not valid UTF-8", subject, text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s %q contains a control character", subject, text)
	}
	return nil
}

// Truncate returns text as valid UTF-8 of at most limit bytes, ending in "…" if it was shortened.
func Truncate(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}

// FormatCount returns n and noun, pluralized: "1 app" or "2 apps".
func FormatCount[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// FormatDuration returns ms in the syntax of the queue file, without trailing zero units: "10m"
// instead of "10m0s". The state machine stores this text in reports, so it must not change.
func FormatDuration(ms int64) string {
	const second, minute, hour = 1000, 60 * 1000, 60 * 60 * 1000
	switch {
	case ms == 0:
		return "0s"
	case ms < second:
		return fmt.Sprint(ms, "ms")
	}
	var text string
	if ms >= hour {
		text = fmt.Sprint(ms/hour, "h")
	}
	if ms >= minute && ms%hour != 0 {
		text += fmt.Sprint(ms%hour/minute, "m")
	}
	if ms%minute != 0 {
		text += resource.FormatDecimal(ms%minute, second) + "s"
	}
	return text
}

// FormatApp returns the display form of an app ID, such as "app-17".
func FormatApp(id uint64) string { return "app-" + strconv.FormatUint(id, 10) }

// ParseApp is the inverse of FormatApp. It also accepts the number without the prefix.
func ParseApp(text string) (uint64, error) {
	id, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "app-"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("unknown app %.80q: expected an app ID such as app-17", text)
	}
	return id, nil
}

// Label returns the outcome's display name, such as "out of memory".
func (o Outcome) Label() string { return formatEnumLabel(o.String(), "OUTCOME_") }

// Label returns the state's display name, such as "running".
func (s AppState) Label() string { return formatEnumLabel(s.String(), "APP_STATE_") }

// Label returns the state's display name, such as "ready".
func (s NodeState) Label() string { return formatEnumLabel(s.String(), "NODE_STATE_") }

func formatEnumLabel(name, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, prefix), "_", " "))
}
