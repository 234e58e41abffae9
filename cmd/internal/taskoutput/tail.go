package taskoutput

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Tail selects the last lines of output from any number of nodes, by the time at which each line
// ended. It holds at most about twice that many lines.
type Tail struct {
	lineCount  int
	lines      []*tailLine
	openLines  map[outputSource]*tailLine // the lines that have not ended
	nodeTimes  map[string]int64           // the latest timestamp from each node
	partNumber uint64
}

type tailLine struct {
	node  string
	chunk *api.Output
	// The sort key, which is that of the line's last part.
	endUnixMs  int64
	partNumber uint64
}

// NewTail returns a Tail of lineCount lines.
func NewTail(lineCount int) *Tail {
	return &Tail{lineCount: lineCount, openLines: map[outputSource]*tailLine{}, nodeTimes: map[string]int64{}}
}

// AddPage adds the output in page.
func (t *Tail) AddPage(page *api.LogsResponse) {
	for _, chunk := range page.Output {
		// A node's lines keep their order even if its clock steps back.
		unixMs := max(t.nodeTimes[page.Node], chunk.UnixMs)
		t.nodeTimes[page.Node] = unixMs
		source := getSource(chunk)
		for part := range bytes.Lines(chunk.Data) {
			line := t.openLines[source]
			if line == nil {
				line = &tailLine{node: page.Node, chunk: withData(chunk, nil)}
				t.openLines[source] = line
			}
			t.partNumber++
			line.chunk.Data, line.endUnixMs, line.partNumber = append(line.chunk.Data, part...), unixMs, t.partNumber
			if part[len(part)-1] == '\n' {
				t.closeLine(source)
			}
		}
		if chunk.End {
			t.closeLine(source)
		}
	}
}

func (t *Tail) closeLine(source outputSource) {
	if line := t.openLines[source]; line != nil {
		delete(t.openLines, source)
		if t.lines = append(t.lines, line); len(t.lines)/2 > t.lineCount {
			t.dropOldLines()
		}
	}
}

func (t *Tail) dropOldLines() {
	slices.SortFunc(t.lines, func(a, b *tailLine) int {
		return cmp.Or(cmp.Compare(a.endUnixMs, b.endUnixMs), cmp.Compare(a.partNumber, b.partNumber))
	})
	t.lines = slices.Delete(t.lines, 0, max(0, len(t.lines)-t.lineCount))
}

// Finish returns the selected lines, oldest first. A line that has not ended counts as one.
func (t *Tail) Finish() (pages []*api.LogsResponse) {
	t.lines = slices.AppendSeq(t.lines, maps.Values(t.openLines))
	t.dropOldLines()
	for _, line := range t.lines {
		if len(pages) == 0 || pages[len(pages)-1].Node != line.node {
			pages = append(pages, &api.LogsResponse{Node: line.node})
		}
		page := pages[len(pages)-1]
		page.Output = append(page.Output, line.chunk)
		if !bytes.HasSuffix(line.chunk.Data, []byte{'\n'}) && t.openLines[getSource(line.chunk)] != line {
			end := withData(line.chunk, nil)
			end.End = true
			page.Output = append(page.Output, end)
		}
	}
	return pages
}
