package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 820
	margin      = 24
	barX        = 250
	maxBarWidth = 280 // the longest bar of each row; the remaining width is for its label
	barHeight   = 14
	lineHeight  = 18
	rowGap      = 14
)

// The chart has its own background, so that it is legible on a page whose theme differs from the
// browser's preferred color scheme.
const chartStyle = `text { font-family: system-ui, sans-serif; font-size: 13px; fill: #1f2328 }
.heading { font-size: 15px; font-weight: 600 }
.faint { font-size: 12px; fill: #59636e }
.label { font-size: 12px }
.ratio { font-size: 17px; font-weight: 600; text-anchor: end }
.paper { fill: #fff; stroke: #d1d9e0 }
.ours { fill: #2f81f7 }
.theirs { fill: #9aa4af }
.range { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .faint { fill: #9198a1 }
  .paper { fill: #0d1117; stroke: #3d444d }
  .theirs { fill: #656c76 }
  .range { stroke: #f0f6fc }
}`

// A canvas accumulates SVG elements from top to bottom. y is the current vertical position.
type canvas struct {
	strings.Builder
	y int
}

// renderChart returns an SVG chart of each row that has a ChartLabel and samples for both programs.
func (rs *resultSet) renderChart() string {
	c := &canvas{y: margin}
	for _, section := range []struct{ unit, heading, hint string }{
		{perSecond, "Containers a second", "longer is better"},
		{milliseconds, "Time", "shorter is better"},
	} {
		sectionRows := slices.DeleteFunc(slices.Clone(rs.Rows), func(r *rowResult) bool { return r.ChartLabel == "" || r.Unit != section.unit || r.Ratio == 0 })
		if len(sectionRows) == 0 {
			continue
		}
		c.drawText(margin, c.y+12, "heading", section.heading)
		c.drawText(barX, c.y+12, "faint", section.hint)
		fmt.Fprintf(c, `<path class="paper" d="M%d %d.5H%d"/>`+"\n", margin, c.y+22, chartWidth-margin)
		c.y += 22 + rowGap
		for _, r := range sectionRows {
			c.drawRow(r)
		}
		c.y += rowGap
	}
	c.drawText(margin, c.y, "faint", "Medians, with a line across the range. Each pair has its own scale. Only the real tasks have real nodes.")
	c.drawText(margin, c.y+lineHeight, "faint", "Bobbin and Nomad commit to three logs on disk, and YuniKorn works in memory.")
	c.drawText(margin, c.y+2*lineHeight, "faint", "All processes share "+rs.Machine+".")
	height := c.y + 2*lineHeight + margin
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Bobbin compared with YuniKorn and Nomad</title>
<style>
%s
</style>
<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>
%s</svg>
`, chartWidth, height, chartStyle, chartWidth-1, height-1, c)
}

func (c *canvas) drawRow(r *rowResult) {
	middle := c.y + (lineHeight+barHeight)/2
	c.drawText(margin, middle+4, "", r.ChartLabel)
	c.drawText(chartWidth-margin, middle+6, "ratio", formatNumber(r.Ratio)+"×")
	scale := maxBarWidth / max(r.Bobbin.Max, r.Peer.Max)
	c.drawBar(r.Bobbin, r.Unit, "ours", scale)
	c.drawBar(r.Peer, r.Unit, "theirs", scale)
	c.y += rowGap
}

func (c *canvas) drawBar(s series, unit, class string, scale float64) {
	const minWidth = 2 // a narrower bar would be invisible
	fmt.Fprintf(c, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d" rx="1"/>`+"\n", class, barX, c.y, max(s.Median*scale, minWidth), barHeight)
	fmt.Fprintf(c, `<path class="range" d="M%.1f %dh%.1f"/>`+"\n", barX+s.Min*scale, c.y+barHeight/2, (s.Max-s.Min)*scale)
	c.drawText(barX+int(s.Max*scale)+8, c.y+barHeight-3, "label", s.Name+": "+formatWithUnit(s.Median, unit))
	c.y += lineHeight
}

func (c *canvas) drawText(x, y int, class, text string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(text))
}
