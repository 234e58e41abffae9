package main

import (
	"fmt"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// renderTable returns the results as a Markdown table.
func (rs *resultSet) renderTable() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Medians, with the range and the number of runs, on %s.\n\n", rs.Machine)
	b.WriteString("| measure | Bobbin | baseline | baseline result | ratio | target | met |\n| --- | --- | --- | --- | --- | --- | --- |\n")
	for _, r := range rs.Rows {
		ratio, met := "", ""
		if r.Ratio > 0 {
			ratio = formatNumber(r.Ratio) + "×"
		}
		if r.Met != nil {
			met = map[bool]string{true: "yes", false: "**no**"}[*r.Met]
		}
		cells := []string{r.Description, r.Bobbin.formatCell(r.Unit), r.Peer.Name, r.Peer.formatCell(r.Unit), ratio, r.Target.describe(r.Unit), met}
		fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | "))
	}
	return b.String()
}

func (s series) formatCell(unit string) string {
	text := "not measured"
	if n := len(s.Samples); n == 1 {
		text = formatWithUnit(s.Median, unit) + " (1 run)"
	} else if n > 1 {
		text = fmt.Sprintf("%s (%s to %s; %d)", formatWithUnit(s.Median, unit), formatNumber(s.Min), formatNumber(s.Max), n)
	}
	if s.Failures > 0 {
		text += fmt.Sprintf("; %d failed", s.Failures)
	}
	return text
}

func formatWithUnit(value float64, unit string) string {
	if unit == perSecond {
		return formatNumber(value) + unit
	}
	return formatNumber(value) + " " + unit
}

// formatNumber formats value with three significant digits.
func formatNumber(value float64) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(value, number.Precision(3)))
}
