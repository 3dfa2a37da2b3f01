package chart

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/pulse"
)

const maxPanels = 16

// Timeline watches a run, and draws its inputs, outputs and events on one time axis. Its memory does
// not grow with the run's length.
type Timeline struct {
	// Warn is told of each port that cannot be drawn.
	Warn func(message string)

	seconds bool
	// inputs and outputs have a panel for each port, or nil; panels has those that are drawn.
	inputs, outputs, panels []panel
}

// A panel shows one port.
type panel interface {
	add(out pulse.Output)
	// times returns when its first and last items are.
	times() (first, last float64)
	height() vg.Length
	// setUp gives p its vertical axis and its contents.
	setUp(p *plot.Plot)
	label(c *caption)
}

// Begin makes a panel for each port that has a place in time.
func (t *Timeline) Begin(run offline.Run) {
	t.seconds = run.Seconds
	for _, signal := range run.Inputs {
		t.inputs = append(t.inputs, t.newPanel("input", signal, maxPanels/2))
	}
	for _, signal := range run.Outputs {
		t.outputs = append(t.outputs, t.newPanel("output", signal, maxPanels))
	}
}

func (t *Timeline) newPanel(side string, signal offline.Signal, room int) (p panel) {
	title := side + " " + shown(signal.Name, 32)
	switch {
	case signal.Unwanted:
		return nil
	case signal.Rows == 0 || signal.Width() == 0:
		t.Warn(fmt.Sprintf("the picture leaves out %s %q, which is no signal in time", side, signal.Name))
		return nil
	case len(t.panels) >= room:
		t.Warn(fmt.Sprintf("the picture has no room for %s %q; --port chooses among the outputs", side, signal.Name))
		return nil
	case signal.Type == pulse.Events:
		p = &events{Signal: signal, title: "events " + shown(signal.Name, 32), open: map[string]float64{}}
	case signal.Width() <= len(colors):
		p = curves{rows{signal, title, newEnvelope(signal.Width())}, side == "input"}
	default:
		p = heatMap{rows{signal, title, newEnvelope(signal.Width())}}
	}
	t.panels = append(t.panels, p)
	return p
}

// Input takes the next rows of an input.
func (t *Timeline) Input(rows pulse.Output) {
	if p := t.inputs[rows.Port]; p != nil {
		p.add(rows)
	}
}

// Output takes the next rows of an output, or an event.
func (t *Timeline) Output(out pulse.Output) {
	if p := t.outputs[out.Port]; p != nil {
		p.add(out)
	}
}

const (
	timeAxisHeight vg.Length = 26
	panelGap       vg.Length = 4
)

func (t *Timeline) size() vg.Point {
	height := timeAxisHeight + margin
	for _, p := range t.panels {
		height += lineHeight + p.height() + panelGap
	}
	return vg.Point{X: figureWidth, Y: height}
}

func (t *Timeline) draw(c draw.Canvas) {
	c = draw.Crop(c, margin, -2*margin, margin/2, -margin/2)
	plots := t.plots()
	// Each plot takes what width its own labels need, so the widest sets the others' indent.
	var left vg.Length
	for _, p := range plots {
		left = max(left, p.DataCanvas(c).Min.X)
	}
	right := c.Max.X
	for i, panel := range t.panels {
		panel.label(captionAt(draw.Crop(c, left-c.Min.X, 0, 0, 0), 0))
		c.Max.Y -= lineHeight
		data := vg.Rectangle{Min: vg.Point{X: left, Y: c.Max.Y - panel.height()}, Max: vg.Point{X: right, Y: c.Max.Y}}
		drawAround(c, plots[i], data)
		c.Max.Y -= panel.height() + panelGap
	}
}

// drawAround draws p with its data in a rectangle, and its axes outside of that.
func drawAround(c draw.Canvas, p *plot.Plot, data vg.Rectangle) {
	c.Rectangle = data
	for range 4 { // The room for labels at the ends depends a little on the size.
		got := p.DataCanvas(c)
		c.Min, c.Max = c.Min.Add(data.Min.Sub(got.Min)), c.Max.Add(data.Max.Sub(got.Max))
	}
	p.Draw(c)
}

func (t *Timeline) plots() (plots []*plot.Plot) {
	var start, end float64
	for _, p := range t.panels {
		first, last := p.times()
		start, end = min(start, first), max(end, last)
	}
	if end == start {
		end++
	}
	ticks := evenTicks(start, end, 12)
	if !t.seconds {
		ticks = evenTicks(start, end, int(max(1, min(12, end-start))))
	}
	for i, panel := range t.panels {
		p := newAxes()
		p.X.Min, p.X.Max, p.X.Tick.Marker = start, end, ticks
		if i < len(t.panels)-1 {
			p.X.Tick.Marker = unlabelled(ticks)
		} else if t.seconds {
			p.X.Label.Text = "seconds"
		} else {
			p.X.Label.Text = "steps of the first input"
		}
		panel.setUp(p)
		plots = append(plots, p)
	}
	return plots
}

func unlabelled(ticks plot.ConstantTicks) plot.ConstantTicks {
	ticks = slices.Clone(ticks)
	for i := range ticks {
		ticks[i].Label = ""
	}
	return ticks
}
