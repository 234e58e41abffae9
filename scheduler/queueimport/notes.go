package queueimport

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Kind classifies a Note by how its setting was converted.
type Kind string

// The kinds of note, most important first.
const (
	Access  Kind = "access"  // the setting affects permissions
	Changed Kind = "changed" // the setting is converted, but behaves differently
	Dropped Kind = "dropped" // the setting is not converted
	Ignored Kind = "ignored" // the setting has no effect in YARN either
)

var kindOrder = []Kind{Access, Changed, Dropped, Ignored}

// A Note is a message to the user about one setting. Setting and Text may contain arbitrary
// characters from the input file.
type Note struct {
	Kind Kind   `json:"kind"`
	File string `json:"file"`
	// Line is 0 if the note is about a default that the file does not set.
	Line    int    `json:"line"`
	Setting string `json:"setting"`
	Text    string `json:"text"`
}

// Location returns the location of the note's setting, as "file:line: setting".
func (n Note) Location() string {
	location := n.File
	if n.Line > 0 {
		location += fmt.Sprint(":", n.Line)
	}
	if n.Setting != "" {
		location += ": " + n.Setting
	}
	return location
}

// maxSettingNameBytes limits the length of a setting's name in a note or error.
const maxSettingNameBytes = 1200

// addNote records a note about s. It does nothing if s is nil or the same note already exists.
func (im *importer) addNote(kind Kind, s *setting, format string, args ...any) {
	if s == nil {
		return
	}
	n := Note{kind, s.file, s.line, spec.Truncate(s.name, maxSettingNameBytes), fmt.Sprintf(format, args...)}
	if !im.seenNotes[n] {
		im.seenNotes[n], im.notes = true, append(im.notes, n)
	}
}

// recordError sets im.err to an error about s, unless an earlier error is set.
func (im *importer) recordError(s *setting, format string, args ...any) {
	if im.err == nil {
		im.err = fmt.Errorf("%s: %s", Note{File: s.file, Line: s.line, Setting: spec.Truncate(s.name, maxSettingNameBytes)}.Location(), fmt.Sprintf(format, args...))
	}
}

// noteOverridden adds a note if later replaces earlier with a different value.
func (im *importer) noteOverridden(earlier, later *setting) {
	if earlier != nil && earlier.value != later.value {
		im.addNote(Ignored, earlier, "This setting is overridden on line %d.", later.line)
	}
}

// Notes that both schedulers use.
const (
	dominantResourceNote = "With this setting, YARN compares only memory. Bobbin compares by dominant resource, and also enforces CPU limits and node CPU capacity."
	rootLimitNote        = "The root queue cannot have limits, so this limit applies to each top-level queue, and their total can exceed it."
)
