package job

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxInputs         = 1_000_000
	maxInputBytes     = 128 << 20
	maxInputLineBytes = 16 << 10

	// inputPlaceholder is the argument that is replaced with a task's input.
	inputPlaceholder = "{}"
	inputEnv         = "BOBBIN_TASK_INPUT"

	byteOrderMark = "\uFEFF"
)

// ReadInputs reads a list of inputs for [Job.Inputs], one from each line that is not blank. The
// text must be UTF-8, unless it starts with a UTF-16 byte order mark. The result is empty, and not nil,
// if there is no such line.
func ReadInputs(r io.Reader) ([]string, error) {
	inputs := []string{}
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxInputLineBytes)
	lineNumber, totalBytes := 1, 0
	for ; scanner.Scan(); lineNumber++ {
		line := strings.TrimLeft(scanner.Text(), byteOrderMark) // each of several concatenated files may have one
		switch totalBytes += len(line) + 1; {
		case totalBytes > maxInputBytes || len(inputs) == maxInputs && line != "":
			return nil, fmt.Errorf("the list exceeds the limit of %d lines or %d MiB; split it into several jobs", maxInputs, maxInputBytes>>20)
		case strings.ContainsAny(line, "\x00\r"):
			return nil, fmt.Errorf("line %d contains a NUL byte or a carriage return; end each input with a newline", lineNumber)
		case !utf8.ValidString(line):
			return nil, fmt.Errorf("line %d is not valid UTF-8", lineNumber)
		case strings.Contains(line, byteOrderMark):
			return nil, fmt.Errorf("line %d has a byte order mark in the middle; if lists were concatenated, end each with a newline", lineNumber)
		case strings.TrimSpace(line) != "":
			inputs = append(inputs, line)
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d exceeds the limit of %d KiB; end each input with a newline", lineNumber, maxInputLineBytes>>10)
	case err != nil:
		return nil, err
	}
	return inputs, nil
}

// substituteInput returns a copy of command with input in place of each inputPlaceholder, or
// appended if there is none. input is always a whole argument, so that no shell interprets it as
// code.
func substituteInput(command []string, input string) []string {
	result := slices.Clone(command)
	if !slices.Contains(command, inputPlaceholder) {
		return append(result, input)
	}
	for i, argument := range command {
		if argument == inputPlaceholder {
			result[i] = input
		}
	}
	return result
}

// isProgramFromInput reports whether each task runs the program that its input names.
func (j *Job) isProgramFromInput() bool {
	return j.Inputs != nil && j.Task.Command[0] == inputPlaceholder
}

// checkPlaceholderUse rejects a command that has inputPlaceholder inside a longer argument, where
// it would not be replaced. A command that also mentions inputEnv is assumed to mean it literally.
func checkPlaceholderUse(command []string) error {
	isEmbedded := func(text string) bool {
		return slices.ContainsFunc(command, func(argument string) bool { return argument != inputPlaceholder && strings.Contains(argument, text) })
	}
	if isEmbedded(inputPlaceholder) && !isEmbedded(inputEnv) {
		return fmt.Errorf(`{} is replaced with the input only as a whole argument; inside an argument, use a shell and $%s, as in sh -c 'gzip < "$%[1]s" > "$%[1]s.gz"'`, inputEnv)
	}
	return nil
}

func readCompressedInputs(path string) ([]string, error) {
	compressed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(r)
	return strings.Split(string(text), "\n"), err
}
