package yamlfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// A Value is a scalar, list or mapping in a file.
type Value struct {
	file *file
	node *yaml.Node // never an alias
	name string     // its key, or another description for error messages
	line int
}

func (v Value) newChild(node *yaml.Node, name string, line int) Value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Value{v.file, node, name, line}
}

// Key returns the key of a value in a mapping.
func (v Value) Key() string { return v.name }

// Position returns the value's position or, for a value in a mapping, its key's.
func (v Value) Position() Position { return Position{v.file.name, v.line} }

// Err returns the first error recorded in the value's file.
func (v Value) Err() error { return v.file.err }

// RecordError records err at this value's position, unless err is nil or the file already has an
// error.
func (v Value) RecordError(err error) {
	if err == nil || v.file.err != nil {
		return
	}
	// Text copied from a web page often contains no-break spaces.
	if strings.Contains(v.name+v.node.Value, ":\u00a0") {
		err = fmt.Errorf("%w; a colon here is followed by a no-break space, so retype that space", err)
	}
	v.file.err = v.Position().Wrap(err)
}

// Failf is RecordError with a formatted message.
func (v Value) Failf(format string, args ...any) { v.RecordError(fmt.Errorf(format, args...)) }

// IsMapping reports whether the value is a mapping.
func (v Value) IsMapping() bool { return v.node.Kind == yaml.MappingNode }

// IsEmpty reports whether the value is null, as it is when nothing follows its key.
func (v Value) IsEmpty() bool { return isNull(v.node) }

// List returns the items of a list. An empty value has none.
func (v Value) List() []Value {
	if v.node.Kind != yaml.SequenceNode {
		if !v.IsEmpty() {
			v.Failf("%s must be a list; start each item with \"- \"", v.name)
		}
		return nil
	}
	items, name := make([]Value, len(v.node.Content)), "an item of "+v.name
	for i, node := range v.node.Content {
		items[i] = v.newChild(node, name, node.Line)
	}
	return items
}

// Entries returns the values of a mapping in order, followed by the values merged with "<<" that it
// does not override. An empty value has none.
func (v Value) Entries() []Value {
	if !v.IsMapping() {
		if !v.IsEmpty() {
			v.Failf("%s must be a mapping, of the form KEY: VALUE", v.name)
		}
		return nil
	}
	var merged []Value
	entries := make([]Value, 0, len(v.node.Content)/2)
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.newChild(pair[0], "a key", pair[0].Line)
		entry := v.newChild(pair[1], key.Text(), key.line)
		if firstLine, isDuplicate := lines[entry.name]; isDuplicate {
			entry.Failf("%.80q is given twice; the first is on line %d", entry.name, firstLine)
		}
		lines[entry.name] = entry.line
		switch {
		case entry.IsEmpty() && strings.Contains(entry.name, ":"):
			entry.Failf("%.80q is parsed as a single key; put a space after the colon", entry.name)
		case key.node.ShortTag() != "!!merge":
			entries = append(entries, entry)
		case entry.node.Kind == yaml.SequenceNode:
			merged = entry.List()
		default:
			merged = []Value{entry}
		}
	}
	for _, source := range merged {
		for _, entry := range source.Entries() {
			if _, isOverridden := lines[entry.name]; !isOverridden {
				lines[entry.name] = entry.line
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// Lookup returns the value at key. If the key is absent it returns v itself, as a position for
// errors.
func (v Value) Lookup(key string) (_ Value, found bool) {
	for _, entry := range v.Entries() {
		if entry.name == key {
			return entry, true
		}
	}
	return v, false
}

// Fields maps each key that a mapping may have to the function that reads its value.
type Fields map[string]func(Value)

// Read calls the function in fields for each entry of a mapping, and records an error for an
// unknown key or a missing required key. Keys that start with "x-" are ignored, so that users can
// define anchors under them.
func (v Value) Read(fields Fields, required ...string) {
	entries := v.Entries()
	for _, entry := range entries {
		if v.Err() != nil {
			return
		}
		if read, known := fields[entry.name]; known {
			read(entry)
		} else if !strings.HasPrefix(entry.name, "x-") {
			entry.Failf("unknown key %.80q in %s; %s", entry.name, v.name, suggestKey(entry.name, fields))
		}
	}
	for _, key := range required {
		if !slices.ContainsFunc(entries, func(entry Value) bool { return entry.name == key }) {
			v.Failf("%s is missing the required key %q", v.name, key)
		}
	}
}

// suggestKey returns a hint with the known key closest to unknown or, if none is close, all keys.
func suggestKey(unknown string, fields Fields) string {
	known := slices.Sorted(maps.Keys(fields))
	unknown = strings.ToLower(fmt.Sprintf("%.80s", unknown))
	closest := slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(unknown, a) - levenshtein.ComputeDistance(unknown, b)
	})
	if levenshtein.ComputeDistance(unknown, closest) <= (len(closest)+2)/3 {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the valid keys are " + strings.Join(known, ", ")
}
