package output

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A Table prints aligned columns, in one or more sections. Call Flush after the last row.
type Table struct {
	writer *tabwriter.Writer
	buffer *bufio.Writer // coalesces tabwriter's separate writes of each cell and its padding

	sectionPending  bool     // StartSection was called, and no row has been added since
	pendingHeadings []string // the headings of that section
	hasRows         bool
}

// NewTable returns a table whose first row is headings, if there are any.
func NewTable(w io.Writer, headings ...string) *Table {
	buffer := bufio.NewWriter(w)
	t := &Table{writer: tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0), buffer: buffer}
	t.writeRow(headings)
	return t
}

// StartSection starts a separately aligned section, after a blank line. A section with no rows is
// omitted, along with its headings.
func (t *Table) StartSection(headings ...string) {
	t.sectionPending, t.pendingHeadings = true, headings
}

// AddRow adds a row. In each cell, control characters are escaped, and tabs and newlines become
// spaces. An empty cell is printed as "-".
func (t *Table) AddRow(cells ...string) {
	if t.sectionPending {
		if t.hasRows {
			fmt.Fprintln(t.writer)
		}
		t.writeRow(t.pendingHeadings)
		t.sectionPending = false
	}
	t.writeRow(cells)
}

func (t *Table) writeRow(cells []string) {
	if len(cells) > 0 {
		escaped := MapSlice(cells, func(cell string) string { return cmp.Or(ToSingleLine(EscapeControl(cell)), "-") })
		fmt.Fprintln(t.writer, strings.Join(escaped, "\t"))
		t.hasRows = true
	}
}

// Flush writes the buffered rows, and returns the first write error.
func (t *Table) Flush() error { return cmp.Or(t.writer.Flush(), t.buffer.Flush()) }
