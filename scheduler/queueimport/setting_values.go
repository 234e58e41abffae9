package queueimport

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// trimJavaSpace is Java's String.trim, which does not remove Unicode spaces such as U+00A0.
func trimJavaSpace(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

// readString returns the trimmed value of s, or "" if s is unset. An unexpanded variable is an
// error.
func (im *importer) readString(s *setting) string {
	if s == nil {
		return ""
	}
	if name := variablePattern.FindString(s.value); name != "" {
		im.recordError(s, "%.80s is not defined in this file; replace it with its value", name)
	}
	return trimJavaSpace(s.value)
}

func (im *importer) rejectValue(s *setting, expected string) {
	im.recordError(s, "%.80q must be %s", trimJavaSpace(s.value), expected)
}

// javaNumberPattern matches the commonly used subset of Java's floating-point syntax.
var javaNumberPattern = regexp.MustCompile(`^([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFdD]?$`)

func parseNumber(text string) (float64, bool) {
	match := javaNumberPattern.FindStringSubmatch(trimJavaSpace(text))
	if match == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(match[1], 64)
	return n, err == nil
}

// readNumber returns the value of s, or defaultValue if s is unset.
func (im *importer) readNumber(s *setting, defaultValue float64) float64 {
	if s == nil {
		return defaultValue
	}
	n, ok := parseNumber(im.readString(s))
	if !ok {
		im.rejectValue(s, "a plain number, such as 2 or 0.5")
	}
	return n
}

// hasValue reports whether the value of s equals expected, ignoring case.
func (im *importer) hasValue(s *setting, expected string) bool {
	return strings.EqualFold(im.readString(s), expected)
}

// readAppCount reads a limit on the number of apps. It returns nil, meaning no limit, if s is unset
// or at least Java's Integer.MAX_VALUE.
func (im *importer) readAppCount(s *setting) *uint32 {
	n := im.readNumber(s, math.MaxInt32)
	switch {
	case n != math.Trunc(n):
		im.rejectValue(s, "a whole number")
	case n < math.MaxInt32:
		return new(uint32(max(n, 0)))
	}
	return nil
}

// convertWeight clamps weight to Bobbin's range, and never rounds a positive weight to 0. It
// returns nil for the default weight of 1.
func (im *importer) convertWeight(s *setting, weight float64) *int64 {
	if weight < 0 {
		im.rejectValue(s, "0 or more")
	}
	converted := int64(math.Round(min(weight*spec.WeightUnit, spec.MaxWeight)))
	if weight > 0 && converted == 0 || weight*spec.WeightUnit > spec.MaxWeight {
		im.addNote(Changed, s, "The weight is clamped to Bobbin's range of 0.001 to %d.", spec.MaxWeight/spec.WeightUnit)
		converted = max(converted, 1)
	}
	if converted == spec.WeightUnit {
		return nil
	}
	return &converted
}
