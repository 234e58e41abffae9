package taskoutput

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

const (
	maxColorSequenceLength = 64
	resetColorSequence     = "\x1b[0m"
)

var (
	// colorPattern captures an ANSI SGR sequence. It also matches the erase-in-line sequence that
	// grep and gcc append to each one, so that this is dropped rather than escaped.
	colorPattern = regexp.MustCompile(`(\x1b\[[0-9;:]{0,60}m)(?:\x1b\[K)?`)
	// incompleteSuffixPattern matches a truncated SGR sequence or CRLF at the end of the text.
	incompleteSuffixPattern = regexp.MustCompile(`(\x1b(\[[0-9;:]*)?|\r)$`)
)

// cutIncompleteSuffix splits off the end of text if that is a truncated UTF-8 character, color
// sequence or CRLF.
func cutIncompleteSuffix(text string) (complete, suffix string) {
	if complete, suffix = cutIncompleteRune(text); suffix != "" {
		return complete, suffix
	}
	suffix = incompleteSuffixPattern.FindString(text[max(0, len(text)-maxColorSequenceLength):])
	return text[:len(text)-len(suffix)], suffix
}

// cutIncompleteRune splits off the end of text if that is a truncated UTF-8 character.
func cutIncompleteRune(text string) (complete, suffix string) {
	for i := max(0, len(text)-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRuneInString(text[i:]) {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// escapeExceptColors escapes every control sequence in text except colors. If text sets a color, it
// appends a reset, so that one task cannot restyle or hide the output that follows.
func escapeExceptColors(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var escaped strings.Builder
	offset := 0
	for _, match := range colorPattern.FindAllStringSubmatchIndex(text, -1) {
		escaped.WriteString(output.EscapeControl(text[offset:match[0]]))
		escaped.WriteString(text[match[2]:match[3]])
		offset = match[1]
	}
	escaped.WriteString(output.EscapeControl(text[offset:]))
	if offset > 0 {
		escaped.WriteString(resetColorSequence)
	}
	return escaped.String()
}
