package taskoutput

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A JSONPrinter prints each chunk of task output as one JSON object on its own line.
type JSONPrinter struct {
	stdout    *bufio.Writer
	stderr    io.Writer
	encoder   *json.Encoder
	printTime bool
	// incompleteRunes holds the end of each chunk that stopped inside a UTF-8 character, which JSON
	// cannot represent. It is prepended to the source's next chunk.
	incompleteRunes map[outputSource]jsonChunk
}

type jsonChunk struct {
	Node              string `json:"node"`
	Container         uint64 `json:"container"`
	Task              string `json:"task"`
	Stream            string `json:"stream"`
	Text              string `json:"text"`
	Time              string `json:"time,omitempty"`
	IsTimeApproximate bool   `json:"time_approximate,omitempty"`
}

// NewJSONPrinter returns a JSONPrinter. It uses stderr only for warnings. Call Flush after the last page.
func NewJSONPrinter(stdout, stderr io.Writer, printTime bool) *JSONPrinter {
	p := &JSONPrinter{stdout: bufio.NewWriterSize(stdout, bufferSize), stderr: stderr, printTime: printTime, incompleteRunes: map[outputSource]jsonChunk{}}
	p.encoder = json.NewEncoder(p.stdout)
	p.encoder.SetEscapeHTML(false)
	return p
}

// PrintPage prints the output in page, after a warning on standard error if some is missing.
func (p *JSONPrinter) PrintPage(page *api.LogsResponse) error {
	warnIfOutputMissing(p.stderr, page)
	for _, chunk := range page.Output {
		object := jsonChunk{Node: page.Node, Container: chunk.Container, Task: chunk.Task, Stream: "stdout"}
		if chunk.Stderr {
			object.Stream = "stderr"
		}
		if p.printTime {
			object.Time, object.IsTimeApproximate = formatTime(chunk), chunk.IsTimeApproximate
		}
		source, held := getSource(chunk), object
		object.Text = p.incompleteRunes[source].Text + string(chunk.Data)
		delete(p.incompleteRunes, source)
		if text, suffix := cutIncompleteRune(object.Text); suffix != "" && !chunk.End {
			object.Text, held.Text = text, strings.Clone(suffix)
			p.incompleteRunes[source] = held
		}
		if object.Text != "" {
			_ = p.encoder.Encode(object) // Flush returns any error
		}
	}
	return p.stdout.Flush()
}

// StartNewLine returns standard error, to which a JSONPrinter writes only whole lines.
func (p *JSONPrinter) StartNewLine() io.Writer { return p.stderr }

// Flush prints any incomplete characters that are still buffered.
func (p *JSONPrinter) Flush() error {
	for _, object := range slices.SortedFunc(maps.Values(p.incompleteRunes), func(a, b jsonChunk) int { return cmp.Compare(a.Container, b.Container) }) {
		_ = p.encoder.Encode(object) // Flush returns any error
	}
	clear(p.incompleteRunes)
	return p.stdout.Flush()
}
