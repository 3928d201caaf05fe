package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// The chart's layout, in pixels.
const (
	chartWidth = 900
	plotLeft   = 430
	plotRight  = 850
	plotTop    = 92
	bandHeight = 34
	rowHeight  = 12
)

// chartStyle paints a background too, since a page's theme need not be the system's.
const chartStyle = `svg{--paper:#fff;--band:#f3f5f7;--ink:#1f2328;--faint:#59636e;--grid:#d1d9e0;--met:#0969da;--missed:#bc4c00}
@media (prefers-color-scheme:dark){svg{--paper:#0d1117;--band:#171d26;--ink:#e6edf3;--faint:#9ba4ae;--grid:#343b44;--met:#58a6ff;--missed:#ffa657}}
text{font:13px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:var(--ink)}
.title{font-size:16px;font-weight:600}.small{font-size:11px}.faint{font-size:11px;fill:var(--faint)}
.paper{fill:var(--paper)}.band{fill:var(--band)}.grid{stroke:var(--grid)}.even{stroke:var(--faint)}
.goal{stroke:var(--ink);stroke-width:2}.range{stroke-width:3;opacity:.45}
.met{stroke:var(--met);fill:var(--met)}.missed{stroke:var(--missed);fill:var(--paper)}circle{stroke-width:2}`

// gain turns a ratio so that more is better, which lets all rows share an axis.
func (r row) gain(ratio float64) float64 {
	if r.goal.Ceiling || r.floor.Ceiling {
		return 1 / ratio
	}
	return ratio
}

// band is the rows that differ only in their value size.
type band []row

func bandsOf(rows []row) (bands []band) {
	for _, r := range rows {
		if len(r.theirs) == 0 {
			continue
		}
		if i := slices.IndexFunc(bands, func(b band) bool { return b[0].title == r.title && b[0].peer == r.peer }); i >= 0 {
			bands[i] = append(bands[i], r)
		} else {
			bands = append(bands, band{r})
		}
	}
	return bands
}

func (b band) height() int { return max(bandHeight, len(b)*rowHeight+8) }

// canvas is an SVG with a logarithmic axis from least to most.
type canvas struct {
	bytes.Buffer
	least, most float64
}

func (c *canvas) add(format string, args ...any) { _, _ = fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) x(gain float64) float64 {
	return plotLeft + (plotRight-plotLeft)*math.Log(gain/c.least)/math.Log(c.most/c.least)
}

func (c *canvas) text(x float64, y int, class, anchor, words string) {
	c.add(`<text x="%.1f" y="%d" class="%s" text-anchor="%s">%s</text>`, x, y, class, anchor, html.EscapeString(words))
}

func (c *canvas) line(x1 float64, y1 int, x2 float64, y2 int, class string) {
	c.add(`<line x1="%.1f" y1="%d" x2="%.1f" y2="%d" class="%s"/>`, x1, y1, x2, y2, class)
}

func (c *canvas) dot(x float64, y int, class string) {
	c.add(`<circle cx="%.1f" cy="%d" r="3.5" class="%s"/>`, x, y, class)
}

// chart draws the rows that have a peer.
func chart(rows []row) []byte {
	bands, bottom := bandsOf(rows), plotTop
	c := &canvas{least: 1, most: 1}
	for _, b := range bands {
		bottom += b.height()
		for _, r := range b {
			least, most := r.extent()
			c.least, c.most = min(c.least, least), max(c.most, most)
		}
	}
	c.least, c.most = c.least/1.2, c.most*1.2
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img">`, chartWidth, bottom+28)
	c.add("<title>Rillog against its peers</title>\n<style>%s</style>", chartStyle)
	c.add(`<rect width="100%%" height="100%%" rx="6" class="paper"/>`)
	c.legend()
	for i, y := 0, plotTop; i < len(bands); i, y = i+1, y+bands[i].height() {
		if i%2 == 0 {
			c.add(`<rect y="%d" width="100%%" height="%d" class="band"/>`, y, bands[i].height())
		}
	}
	c.axis(bottom)
	y := plotTop
	for _, b := range bands {
		middle := y + b.height()/2
		c.text(12, middle-2, "", "start", b[0].title)
		c.text(12, middle+11, "faint", "start", "against "+b[0].peer)
		for i, r := range b {
			c.plotRow(r, middle+i*rowHeight-(len(b)-1)*rowHeight/2)
		}
		y += b.height()
	}
	c.add("</svg>")
	return c.Bytes()
}

// extent spans the gains of the row's pairs, and its goal.
func (r row) extent() (least, most float64) {
	marks := r.ratios()
	if limit := r.goal.limit(r.size); limit > 0 {
		marks = append(marks, limit)
	}
	a, b := r.gain(slices.Min(marks)), r.gain(slices.Max(marks))
	return min(a, b), max(a, b)
}

func (c *canvas) legend() {
	c.text(12, 26, "title", "start", "How many times better Rillog is than its peer")
	c.text(12, 44, "faint", "start", "Log scale. Left of 1× Rillog loses. Times, CPU and memory are inverted, so right is always better.")
	c.dot(17, 60, "met")
	c.text(26, 64, "small", "start", "median, goal met")
	c.dot(137, 60, "missed")
	c.text(146, 64, "small", "start", "goal missed")
	c.line(225, 60, 245, 60, "range met")
	c.text(251, 64, "small", "start", "range of the pairs")
	c.line(365, 55, 365, 65, "goal")
	c.text(372, 64, "small", "start", "goal")
}

func (c *canvas) axis(bottom int) {
	for decade := math.Floor(math.Log10(c.least)); decade <= math.Log10(c.most); decade++ {
		for _, step := range []float64{1, 2, 5} {
			gain, class := step*math.Pow(10, decade), "grid"
			if gain < c.least || gain > c.most {
				continue
			}
			if gain == 1 {
				class = "even"
			}
			c.line(c.x(gain), plotTop, c.x(gain), bottom, class)
			for _, y := range []int{plotTop - 6, bottom + 16} {
				c.text(c.x(gain), y, "faint", "middle", fmt.Sprintf("%.4g×", gain))
			}
		}
	}
}

func (c *canvas) plotRow(r row, y int) {
	ratios, class := r.ratios(), "met"
	middle := median(ratios)
	if limit := r.goal.limit(r.size); limit > 0 {
		c.line(c.x(r.gain(limit)), y-5, c.x(r.gain(limit)), y+5, "goal")
		if !r.goal.met(middle, r.size) {
			class = "missed"
		}
	}
	c.text(plotLeft-4, y+4, "faint", "end", fmt.Sprint(r.size, " B"))
	c.line(c.x(r.gain(slices.Min(ratios))), y, c.x(r.gain(slices.Max(ratios))), y, "range "+class)
	c.dot(c.x(r.gain(middle)), y, class)
	c.text(chartWidth-10, y+4, "small", "end", show(r.gain(middle), "")+"×")
}
