// Package yamlfile reads hand-written YAML. It accepts the common spellings of a value, rejects
// ambiguous ones, and reports each error with its line number.
//
// A Value's accessors return no error. On failure they return a zero value and record the error in
// the file; [Value.Err] returns the first one.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Position is a line in a file. The zero value means that there is no file.
type Position struct {
	File string
	Line int // 0 if unknown
}

// Wrap prefixes err with "file:line: ". It returns nil if err is nil.
func (p Position) Wrap(err error) error {
	switch {
	case err == nil || p.File == "":
		return err
	case p.Line == 0:
		return fmt.Errorf("%s: %w", p.File, err)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, err)
}

// A file is the state that all Values of one document share.
type file struct {
	name string
	err  error // the first error recorded
}

// Read returns up to maxBytes+1 bytes of the file at path, so that Parse can detect an oversized
// file.
func Read(path string, maxBytes int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, int64(maxBytes)+1))
}

// Parse returns the root of the single YAML document in data. name is the file name for errors.
func Parse(name string, data []byte, maxBytes int) (Value, error) {
	filePosition := Position{File: name}
	if len(data) > maxBytes {
		return Value{}, filePosition.Wrap(fmt.Errorf("the file is larger than the limit of %d MiB", maxBytes>>20))
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Value{}, translateSyntaxError(name, err)
		}
		switch content := document.Content[0]; {
		case isNull(content):
		case root == nil:
			root = content
		default:
			return Value{}, Position{name, document.Line}.Wrap(errors.New("a second YAML document starts here; join the two, or remove one"))
		}
	}
	if root == nil {
		return Value{}, Position{name, 1}.Wrap(errors.New("the file is empty"))
	}
	limiter := expansionLimiter{fileName: name, maxBytes: 16*len(data) + 4<<20, sizes: map[*yaml.Node]int{}}
	if _, err := limiter.measureSize(root); err != nil {
		return Value{}, err
	}
	return Value{file: &file{name: name}, node: root, name: "the file", line: root.Line}, nil
}

var (
	// The yaml package reports the line only in the error text, and omits it for line 1.
	linePrefixPattern = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// For these errors it reports the line before the start of the enclosing block.
	blockErrorPattern = regexp.MustCompile(`^did not find expected (key|node content|'-'|','|<document)`)
	// It detects these errors before it counts lines.
	encodingErrorPattern = regexp.MustCompile(`UTF-|Unicode character$|surrogate|control characters`)
)

// translateSyntaxError adds the correct line number and a suggested fix to a yaml package error.
func translateSyntaxError(name string, err error) error {
	position, cause := Position{name, 1}, err.Error()
	match := linePrefixPattern.FindStringSubmatch(cause)
	if match != nil {
		cause = cause[len(match[0]):]
		if line, err := strconv.Atoi(match[1]); err == nil {
			position.Line = line
			if blockErrorPattern.MatchString(cause) {
				position.Line++
			}
		}
	}
	switch {
	case encodingErrorPattern.MatchString(cause):
		position.Line, cause = 0, cause+"; save the file as plain text in UTF-8"
	case strings.HasPrefix(cause, "unknown anchor"):
		position.Line = 0
	case blockErrorPattern.MatchString(cause):
		cause += "; check the indentation and brackets from this line on"
	case strings.Contains(cause, "cannot start any token"):
		cause += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case strings.HasPrefix(cause, "mapping values"):
		cause += `; on this line and the one before, check the indentation, put a plain space after the key's colon, and quote text that contains ": "`
	case strings.Contains(cause, "alphabetic or numeric"):
		cause += `; write "*" in quotes`
	}
	return position.Wrap(errors.New("not valid YAML: " + cause))
}

// An expansionLimiter computes a document's size with its aliases expanded, to reject a small file
// that expands to gigabytes.
type expansionLimiter struct {
	fileName string
	maxBytes int
	sizes    map[*yaml.Node]int // of the anchored nodes that have been fully measured
}

func (e expansionLimiter) measureSize(node *yaml.Node) (int, error) {
	if node.Kind == yaml.AliasNode {
		size, isMeasured := e.sizes[node.Alias]
		if !isMeasured {
			return 0, Position{e.fileName, node.Line}.Wrap(fmt.Errorf("the alias *%s refers to a node that contains it, or to an undefined anchor", node.Value))
		}
		return size, nil
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		childSize, err := e.measureSize(child)
		if err != nil {
			return 0, err
		}
		if size += childSize; size > e.maxBytes {
			return 0, Position{e.fileName, child.Line}.Wrap(fmt.Errorf("aliases expand the file to more than %d MiB", e.maxBytes>>20))
		}
	}
	if node.Anchor != "" {
		e.sizes[node] = size
	}
	return size, nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
