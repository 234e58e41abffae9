package output

import (
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"
)

// IsTerminal reports whether w is a file that refers to a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(interface{ Fd() uintptr })
	return ok && term.IsTerminal(int(file.Fd()))
}

// EscapeControl replaces every non-graphic character in text, except newline and tab, with its Go
// escape sequence, so that text cannot send control sequences to a terminal.
func EscapeControl(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

var tabAndNewlineReplacer = strings.NewReplacer("\t", " ", "\n", " ")

// ToSingleLine replaces each tab and newline in text with a space.
func ToSingleLine(text string) string { return tabAndNewlineReplacer.Replace(text) }

// JoinDetail returns "summary: detail", or only summary if detail is empty.
func JoinDetail(summary, detail string) string {
	if detail == "" {
		return summary
	}
	return summary + ": " + detail
}

// FormatError returns the message of err, or "" if err is nil.
func FormatError(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// FormatDuration formats milliseconds rounded to the nearest second. A negative value is "0s".
func FormatDuration(milliseconds int64) string {
	return (time.Duration(max(milliseconds, 0)) * time.Millisecond).Round(time.Second).String()
}
