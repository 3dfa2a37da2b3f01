package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Latencies draws measurements by percentile, and against the number of streams.
type Latencies struct {
	// Title names the model, and Meaning says what was timed.
	Title, Meaning string
	// Percentiles names the times of each trial. It must hold "p50" and "p99".
	Percentiles []string
	Trials      []Trial
}

// Trial is one measurement.
type Trial struct {
	// Series names its settings, but for the streams. It may be empty.
	Series  string
	Streams int
	// Nanoseconds has a latency for each of the percentiles.
	Nanoseconds []float64
	// PerStream is the mean time that one stream's pulse costs, in nanoseconds, or 0.
	PerStream float64
	// Lossy is set if some input went unanswered, so that the latency flatters.
	Lossy bool
}

// A trace is a line through some points.
type trace struct {
	// name is its entry in the legend, if it has one.
	name   string
	style  draw.LineStyle
	points []point
}

type point struct {
	x, nanoseconds float64
	lossy          bool
}

// A graph is one panel of times, on a logarithmic axis.
type graph struct {
	title, across string
	ticks         plot.ConstantTicks
	traces        []trace
}

const (
	graphHeight  vg.Length = 220
	legendHeight vg.Length = 12
)

func (l *Latencies) graphs() []graph {
	trials := slices.SortedStableFunc(slices.Values(l.Trials), func(a, b Trial) int { return cmp.Compare(a.Streams, b.Streams) })
	var series [][]Trial
	for i, t := range l.Trials {
		if !slices.ContainsFunc(l.Trials[:i], func(before Trial) bool { return before.Series == t.Series }) {
			series = append(series, slices.DeleteFunc(slices.Clone(trials), func(other Trial) bool { return other.Series != t.Series }))
		}
	}
	ticks := streamTicks(trials)
	latency := graph{title: "Latency against streams", across: "streams", ticks: ticks}
	cost := graph{title: "Mean time for one stream's pulse", across: "streams", ticks: ticks}
	for i, trials := range series {
		over := func(what string, dashes []vg.Length, time func(Trial) float64) trace {
			line := trace{name: joined(trials[0].Series, what), style: draw.LineStyle{Color: seriesColor(i, len(series)), Width: 1.2, Dashes: dashes}}
			for _, t := range trials {
				line.points = append(line.points, point{math.Log2(float64(t.Streams)), time(t), t.Lossy})
			}
			return line
		}
		at := func(percentile string) func(Trial) float64 {
			return func(t Trial) float64 { return t.Nanoseconds[slices.Index(l.Percentiles, percentile)] }
		}
		latency.traces = append(latency.traces, over("p99", []vg.Length{3, 2}, at("p99")), over("p50", nil, at("p50")))
		if trials[0].PerStream > 0 {
			cost.traces = append(cost.traces, over("", nil, func(t Trial) float64 { return t.PerStream }))
		}
	}
	if cost.traces == nil {
		return []graph{l.byPercentile(series), latency}
	}
	return []graph{l.byPercentile(series), latency, cost}
}

// byPercentile shows as many trials of each series as there are colours for, from its first to its last.
func (l *Latencies) byPercentile(series [][]Trial) graph {
	g := graph{title: "Latency by percentile", across: "percentile"}
	for i, name := range l.Percentiles {
		g.ticks = append(g.ticks, plot.Tick{Value: float64(i), Label: name})
	}
	for s, trials := range series {
		count := min(len(trials), max(len(colors)/len(series), 1))
		for i := range count {
			t := trials[i*(len(trials)-1)/max(count-1, 1)]
			shade := colorOf(i)
			if len(series) > 1 { // A series has one colour in all graphs, which is paler for fewer streams.
				shade = mix(colorOf(s), color.NRGBA{0xff, 0xff, 0xff, 0xff}, 0.9*float64(count-1-i)/float64(count))
			}
			line := trace{name: joined(t.Series, streamsText(t.Streams)), style: draw.LineStyle{Color: shade, Width: 1.2}}
			for place, time := range t.Nanoseconds {
				line.points = append(line.points, point{float64(place), time, t.Lossy})
			}
			g.traces = append(g.traces, line)
		}
	}
	return g
}

// seriesColor keeps a lone series out of the colours that stand for numbers of streams beside it.
func seriesColor(series, of int) color.Color {
	if of == 1 {
		return ink
	}
	return colorOf(series)
}

func joined(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ", " + second
}

func streamsText(count int) string {
	if count == 1 {
		return "1 stream"
	}
	return fmt.Sprintf("%d streams", count)
}

// streamTicks marks the counts of sorted trials on a logarithmic axis, but for those that would collide.
func streamTicks(trials []Trial) (ticks plot.ConstantTicks) {
	for _, t := range trials {
		apart := math.Log2(float64(trials[len(trials)-1].Streams)/float64(trials[0].Streams)) / 9
		if x := math.Log2(float64(t.Streams)); ticks == nil || x > ticks[len(ticks)-1].Value+apart {
			ticks = append(ticks, plot.Tick{Value: x, Label: strconv.Itoa(t.Streams)})
		}
	}
	return ticks
}

func (l *Latencies) size() vg.Point {
	return vg.Point{X: figureWidth, Y: 2*margin + 2*lineHeight + graphHeight + legendsHeight(l.graphs())}
}

func legendsHeight(graphs []graph) (height vg.Length) {
	for _, g := range graphs {
		height = max(height, legendHeight*vg.Length(len(g.traces)))
	}
	return height
}

func (l *Latencies) draw(c draw.Canvas) {
	c = draw.Crop(c, margin, -margin, margin, -margin/2)
	heading := captionAt(c, 0)
	heading.write(lettering(12, ink), shown(l.Title, 48))
	heading.note(l.Meaning)
	if slices.ContainsFunc(l.Trials, func(t Trial) bool { return t.Lossy }) {
		heading.note("× lost input, or stopped early")
	}
	graphs := l.graphs()
	tiles := draw.Tiles{Rows: 1, Cols: len(graphs), PadTop: lineHeight + 4, PadX: 2 * margin}
	for i, g := range graphs {
		g.draw(tiles.At(c, i, 0))
	}
}

func (g graph) draw(c draw.Canvas) {
	const indent = 38
	c = draw.Crop(c, indent, 0, 0, 0)
	captionAt(c, 0).title(g.title)
	data := draw.Crop(c, 0, 0, 0, -lineHeight).Rectangle
	data.Min.Y = data.Max.Y - graphHeight + timeAxisHeight + panelGap
	drawAround(c, g.axes(), data)
	for i, line := range g.traces {
		if line.name != "" {
			legend := caption{c, vg.Point{X: c.Min.X, Y: data.Max.Y - graphHeight - legendHeight*(vg.Length(i)+0.5)}}
			c.DrawGlyphNoClip(line.mark(false), legend.at.Add(vg.Point{X: keyWidth/2 - 1.5}))
			legend.key(line.style, line.name)
		}
	}
}

// briefest stands in for a time of 0, which a logarithmic axis cannot show.
const briefest = 0.1

func (g graph) axes() *plot.Plot {
	p := newAxes()
	left, right, low, high := math.Inf(1), math.Inf(-1), math.Inf(1), briefest
	for _, line := range g.traces {
		for _, at := range line.points {
			left, right, low, high = min(left, at.x), max(right, at.x), min(low, max(at.nanoseconds, briefest)), max(high, at.nanoseconds)
		}
	}
	spare, times := cmp.Or((right-left)/16, 1), durationTicks(low, high)
	p.X.Min, p.X.Max, p.X.Tick.Marker, p.X.Label.Text = left-spare, right+spare, g.ticks, g.across
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker, p.Y.Scale = times[0].Value, times[len(times)-1].Value, times, plot.LogScale{}
	for _, line := range g.traces {
		p.Add(line)
	}
	return p
}

func (t trace) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	var line []vg.Point
	for i, at := range t.points {
		line = append(line, vg.Point{X: x(at.x), Y: y(max(at.nanoseconds, briefest))})
		c.DrawGlyphNoClip(t.mark(at.lossy), line[i])
	}
	c.StrokeLines(t.style, line)
}

func (t trace) mark(lossy bool) draw.GlyphStyle {
	mark := draw.GlyphStyle{Color: t.style.Color, Radius: 2, Shape: draw.CircleGlyph{}}
	if lossy {
		mark.Radius, mark.Shape = 4.5, draw.CrossGlyph{}
	} else if t.style.Dashes != nil {
		mark.Radius, mark.Shape = 2.5, draw.RingGlyph{}
	}
	return mark
}
