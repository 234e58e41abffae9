package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"regexp"
	"slices"
)

// Limits on the size of a report, so that a browser can open it.
const (
	maxReportSpans = 50_000
	maxTableRows   = 2000
)

// A Report is the result of a simulation or a drill, to be rendered by [Report.WriteHTML].
type Report struct {
	Title string `json:"title"`
	About string `json:"about"`
	// Result is "passed", "failed", or empty if nothing was checked.
	Result   string   `json:"verdict"`
	Metrics  []Metric `json:"figures"`
	Timeline Timeline `json:"timeline"`
	Tables   []Table  `json:"tables"`
}

// A Metric is a labeled value that is shown at the top of a report.
type Metric struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// A Table is rows of text. A table with no rows is not shown.
type Table struct {
	Title    string     `json:"title"`
	Headings []string   `json:"headings"`
	Rows     [][]string `json:"rows"`
}

// AddRow appends a row.
func (t *Table) AddRow(cells ...string) { t.Rows = append(t.Rows, cells) }

// reportModules are concatenated into one script, with their import lines removed. Each module must
// therefore come after those that it imports.
var reportModules = []string{"dom.js", "format.js", "widgets.js", "canvas.js", "lanes.js", "palette.js", "plot.js", "timeline.js", "report.js"}

var importLinePattern = regexp.MustCompile(`(?m)^import .*;$`)

var reportTemplate = template.Must(template.New("report").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{{.Policy}}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{.Report.Title}} · Bobbin</title>
<style>{{.Style}}</style>
<main id="page"><noscript>This report needs JavaScript.</noscript></main>
<script id="report" type="application/json">{{.Report}}</script>
<script type="module">{{.Script}}</script>
</html>
`))

// WriteHTML writes the report as a self-contained HTML page.
func (r Report) WriteHTML(w io.Writer) error {
	style, err := concatWebFiles("theme.css", "widgets.css")
	if err != nil {
		return err
	}
	script, err := concatWebFiles(reportModules...)
	if err != nil {
		return err
	}
	script = importLinePattern.ReplaceAll(script, nil)
	return reportTemplate.Execute(w, struct {
		Policy string
		Style  template.CSS
		Script template.JS
		Report Report
	}{fmt.Sprintf("%s; style-src %s; script-src %s", baseCSP, toCSPHashSource(style), toCSPHashSource(script)), template.CSS(style), template.JS(script), r.truncateToLimits()})
}

// truncateToLimits returns a copy of r that has only the earliest maxReportSpans spans, the first
// maxTableRows rows of each table, and no empty tables.
func (r Report) truncateToLimits() Report {
	spans := append([]Span{}, r.Timeline.Spans...)
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	r.Timeline.Spans = spans[:min(len(spans), maxReportSpans)]
	for _, span := range spans[len(r.Timeline.Spans):] {
		if span.State != StateReserved {
			r.Timeline.Omitted++
		}
	}
	r.Tables = slices.DeleteFunc(append([]Table{}, r.Tables...), func(t Table) bool { return len(t.Rows) == 0 })
	for i, t := range r.Tables {
		if len(t.Rows) > maxTableRows {
			r.Tables[i] = Table{fmt.Sprintf("%s (the first %d of %d)", t.Title, maxTableRows, len(t.Rows)), t.Headings, t.Rows[:maxTableRows]}
		}
	}
	return r
}

// concatWebFiles returns the concatenated contents of the named files in webFiles.
func concatWebFiles(names ...string) (result []byte, _ error) {
	for _, name := range names {
		content, err := fs.ReadFile(webFiles, name)
		if err != nil {
			return nil, err
		}
		result = append(result, content...)
	}
	return result, nil
}

// toCSPHashSource returns the Content Security Policy source expression that allows content inline.
func toCSPHashSource(content []byte) string {
	sum := sha256.Sum256(content)
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
