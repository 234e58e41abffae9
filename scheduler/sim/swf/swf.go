// Package swf reads job logs in version 2 of the Standard Workload Format, which is defined at
// https://www.cs.huji.ac.il/labs/parallel/workload/swf.html.
package swf

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
)

const (
	// MaxJobs is the maximum number of job lines in a log.
	MaxJobs = 1_000_000
	// MaxBytes is the maximum size of a log, after decompression.
	MaxBytes = 256 << 20
	// maxValue bounds the magnitude of a field, so that a time in milliseconds fits an int64.
	maxValue = 1e15
)

// A Log is a parsed file. A header value is not positive if it is absent or unknown.
type Log struct {
	Name               string // of the file, for error messages
	MaxNodes, MaxProcs int64
	Jobs               []Job // in file order
}

// A Job has the fields of one line that a replay uses. A negative value means unknown.
type Job struct {
	Line                                     int
	Number                                   int64
	SubmitTimeMs, RuntimeMs, RequestedTimeMs int64
	AllocatedProcessors, RequestedProcessors int64
	UsedMemoryBytes, RequestedMemoryBytes    int64 // per processor
	Status                                   int64
	User, Group, Queue, Partition            int64
}

// IsPartialExecution reports whether the line describes one part of a job that was checkpointed or
// swapped out, and not a whole job.
func (j Job) IsPartialExecution() bool { return j.Status >= 2 && j.Status <= 4 }

// Load reads the log at path.
func Load(path string) (*Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Parse(path, file)
}

// Parse reads a log, which may be compressed with gzip. It returns the first error as
// "name:line: cause".
func Parse(name string, input io.Reader) (*Log, error) {
	filePosition := yamlfile.Position{File: name}
	// Read all of it first, so that a truncated archive is not reported as a malformed line.
	text, err := readText(input)
	if err != nil {
		return nil, filePosition.Wrap(fmt.Errorf("cannot read the log: %w", err))
	}
	log, position := &Log{Name: name}, filePosition
	for line := range strings.Lines(text) {
		position.Line++
		if err := log.parseLine(line, position.Line); err != nil {
			return nil, position.Wrap(err)
		}
	}
	if len(log.Jobs) == 0 {
		return nil, filePosition.Wrap(errors.New("the log has no job lines"))
	}
	return log, nil
}

// readText returns the decompressed and decoded content of input, with "\n" as its line ending.
func readText(input io.Reader) (_ string, err error) {
	buffered := bufio.NewReader(input)
	input = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if input, err = gzip.NewReader(buffered); err != nil {
			return "", err
		}
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if len(data) > MaxBytes {
		return "", fmt.Errorf("it is larger than the limit of %d MiB; split it", MaxBytes>>20)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

func (l *Log) parseLine(line string, lineNumber int) error {
	content, comment, _ := strings.Cut(line, ";")
	if strings.TrimSpace(content) == "" {
		return l.parseHeaderComment(comment)
	}
	if len(l.Jobs) == MaxJobs {
		return fmt.Errorf("the log has more than %d jobs, which is the limit; split it", MaxJobs)
	}
	job, err := parseJob(content)
	job.Line = lineNumber
	l.Jobs = append(l.Jobs, job)
	return err
}

// parseHeaderComment reads MaxNodes and MaxProcs, and ignores other comments. The sizes of the
// partitions may follow the total, in parentheses.
func (l *Log) parseHeaderComment(comment string) (err error) {
	label, text, _ := strings.Cut(comment, ":")
	text, _, _ = strings.Cut(text, "(")
	label, text = strings.TrimSpace(label), strings.TrimSpace(text)
	switch {
	case text == "":
	case strings.EqualFold(label, "MaxNodes"):
		l.MaxNodes, err = parseNumber(text, wholeNumber)
	case strings.EqualFold(label, "MaxProcs"):
		l.MaxProcs, err = parseNumber(text, wholeNumber)
	}
	if err != nil {
		return fmt.Errorf("%s %w", label, err)
	}
	return nil
}

// A fieldUnit is the factor from a field's unit in the file to its unit in a Job.
type fieldUnit float64

const (
	wholeNumber fieldUnit = 1
	seconds     fieldUnit = 1000
	kilobytes   fieldUnit = 1024
)

// fieldCount is the number of fields in a job line.
const fieldCount = 18

func parseJob(content string) (job Job, err error) {
	texts := strings.Fields(content)
	if len(texts) != fieldCount {
		return job, fmt.Errorf(`expected %d fields separated by whitespace, but found %d; write -1 for an unknown value, and start a comment with ";"`,
			fieldCount, len(texts))
	}
	var unused int64
	for i, field := range [fieldCount]struct {
		name  string
		unit  fieldUnit
		value *int64
	}{
		{"job number", wholeNumber, &job.Number},
		{"submit time", seconds, &job.SubmitTimeMs},
		{"wait time", seconds, &unused},
		{"run time", seconds, &job.RuntimeMs},
		{"allocated processors", wholeNumber, &job.AllocatedProcessors},
		{"average CPU time", seconds, &unused},
		{"used memory", kilobytes, &job.UsedMemoryBytes},
		{"requested processors", wholeNumber, &job.RequestedProcessors},
		{"requested time", seconds, &job.RequestedTimeMs},
		{"requested memory", kilobytes, &job.RequestedMemoryBytes},
		{"status", wholeNumber, &job.Status},
		{"user ID", wholeNumber, &job.User},
		{"group ID", wholeNumber, &job.Group},
		{"executable number", wholeNumber, &unused},
		{"queue number", wholeNumber, &job.Queue},
		{"partition number", wholeNumber, &job.Partition},
		{"preceding job number", wholeNumber, &unused},
		{"think time", seconds, &unused},
	} {
		if *field.value, err = parseNumber(texts[i], field.unit); err != nil {
			return job, fmt.Errorf("field %d (%s) %w", i+1, field.name, err)
		}
	}
	return job, nil
}

// parseNumber returns the number in text, multiplied by unit and rounded. Its error is a sentence
// without a subject.
func parseNumber(text string, unit fieldUnit) (int64, error) {
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || !(math.Abs(number) <= maxValue):
		return 0, fmt.Errorf("is %.80q, but must be a number such as 3600 or 0.5, of at most %g, or -1 if unknown", text, maxValue)
	case unit == wholeNumber && number != math.Trunc(number):
		return 0, fmt.Errorf("is %.80q, but must be a whole number", text)
	}
	return int64(math.Round(number * float64(unit))), nil
}
