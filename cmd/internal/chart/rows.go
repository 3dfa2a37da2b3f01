package chart

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/pulsed/pulsed/cmd/internal/offline"
)

// rows is what the two ways to draw a signal share.
type rows struct {
	offline.Signal
	title string
	*envelope
}

func (r rows) height() vg.Length { return 96 }

func (r rows) time(row float64) float64 { return r.Start + row*r.Interval }

func (r rows) times() (first, last float64) {
	if r.length == 0 {
		return 0, 0
	}
	return r.Start, r.time(float64(r.length))
}

func (r rows) remark(c *caption) {
	if r.length == 0 {
		c.note("no steps")
	} else if r.nonFinite > 0 {
		c.note(fmt.Sprintf("not drawn: %d NaN or infinite", r.nonFinite))
	}
}

// limits returns the ends of a scale for values, which are apart even if the values are not.
func limits(values extent) (low, high float64) {
	low, high = float64(values.low), float64(values.high)
	switch {
	case values.empty() || low == 0 && high == 0:
		return 0, 1
	case low == high:
		return min(low, 0), max(high, 0)
	}
	return low, high
}

// curves draws a line for each element of a narrow signal. Where a column holds several rows, the
// line widens to their range.
type curves struct {
	rows
	input bool
}

// color keeps an input's first channels out of the colours of the first scores and their events.
func (s curves) color(element int) color.NRGBA {
	if s.input {
		return colorOf(2*len(colors) - 2 - element)
	}
	return colorOf(element)
}

func (s curves) label(c *caption) {
	c.title(s.title)
	for i := 0; i < s.width && s.width > 1; i++ {
		name := "[" + strconv.Itoa(i) + "]"
		if s.Labels != nil && s.Labels[i] != "" {
			name = shown(s.Labels[i], 80/s.width)
		}
		c.key(draw.LineStyle{Color: s.color(i), Width: 2}, name)
	}
	s.remark(c)
}

func (s curves) setUp(p *plot.Plot) {
	low, high := limits(s.whole())
	p.Y.Min, p.Y.Max = low-(high-low)/20, high+(high-low)/20
	p.Y.Tick.Marker = evenTicks(p.Y.Min, p.Y.Max, 6)
	p.Add(s)
}

func (s curves) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for band := range s.bands {
		var lows, highs []vg.Point
		for column := range s.columns() + 1 {
			if column == s.columns() || s.at(column, band).empty() {
				s.drawStretch(c, s.color(band), lows, highs)
				lows, highs = nil, nil
				continue
			}
			at, cell := x(s.time(s.middle(column))), s.at(column, band)
			lows, highs = append(lows, vg.Point{X: at, Y: y(float64(cell.low))}), append(highs, vg.Point{X: at, Y: y(float64(cell.high))})
		}
	}
}

func (s curves) drawStretch(c draw.Canvas, shade color.NRGBA, lows, highs []vg.Point) {
	switch {
	case len(lows) == 0:
	case len(lows) == 1:
		c.DrawGlyphNoClip(draw.GlyphStyle{Color: shade, Radius: 1.5, Shape: draw.CircleGlyph{}}, highs[0])
	case s.perColumn == 1:
		c.StrokeLines(draw.LineStyle{Color: shade, Width: 1}, highs)
	default:
		if s.bands > 1 {
			shade.A = 0xc0 // One channel's range would hide another's.
		}
		c.FillPolygon(shade, rangePolygon(lows, highs))
	}
}

// rangePolygon goes around the columns' ranges. Each is stretched to meet the one before, and to the
// thickness of a line, so that a jump or a flat stretch still shows.
func rangePolygon(lows, highs []vg.Point) []vg.Point {
	const halfLine = 0.4
	half := (lows[1].X - lows[0].X) / 2
	corners := make([]vg.Point, 4*len(lows))
	for i := range lows {
		before, at := max(i-1, 0), lows[i].X
		low, high := min(lows[i].Y, highs[before].Y)-halfLine, max(highs[i].Y, lows[before].Y)+halfLine
		corners[2*i], corners[2*i+1] = vg.Point{X: at - half, Y: high}, vg.Point{X: at + half, Y: high}
		corners[len(corners)-2*i-1], corners[len(corners)-2*i-2] = vg.Point{X: at - half, Y: low}, vg.Point{X: at + half, Y: low}
	}
	return corners
}

// heatMap draws a wide signal with a shade for the greatest value in each cell.
type heatMap struct{ rows }

// scale returns the values of the first and last shade. It leaves out the rarest at either end, which
// would make all the rest of a spectrum one shade.
func (h heatMap) scale() (low, high float64) {
	var peaks []float32
	for _, cell := range h.cells {
		if !cell.empty() {
			peaks = append(peaks, cell.high)
		}
	}
	if len(peaks) == 0 {
		return limits(nothing)
	}
	slices.Sort(peaks)
	rare, last := len(peaks)/100, len(peaks)-1
	if peaks[rare] == peaks[last-rare] {
		rare = 0
	}
	return limits(extent{peaks[rare], peaks[last-rare]})
}

// heatShades rise evenly in lightness, and stop short of the white of a cell with no value.
func heatShades() (shades []color.Color) {
	const between = 15
	stops := []color.NRGBA{{0x1e, 0x0a, 0x3c, 0xff}, {0x38, 0x50, 0x8c, 0xff}, {0x22, 0x90, 0x8c, 0xff}, {0x60, 0xc8, 0x60, 0xff}, {0xfa, 0xe6, 0x28, 0xff}}
	for i, to := range stops[1:] {
		for step := range between {
			shades = append(shades, mix(stops[i], to, float64(step)/between))
		}
	}
	return shades
}

func (h heatMap) label(c *caption) {
	c.title(h.title)
	low, high := h.scale()
	c.note(fmt.Sprintf("%d elements, by value:  ≤ %s", h.width, number(low, 3)))
	c.at.X -= wordGap - 3
	for _, shade := range heatShades() {
		fill(c.Canvas, shade, vg.Rectangle{Min: vg.Point{X: c.at.X, Y: c.at.Y - 3}, Max: vg.Point{X: c.at.X + 1.5, Y: c.at.Y + 3}})
		c.at.X++
	}
	c.at.X += 3
	c.note("≥ " + number(high, 3))
	h.remark(c)
}

func (h heatMap) setUp(p *plot.Plot) {
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = -0.5, float64(h.width)-0.5, evenTicks(0, float64(h.width-1), 5)
	p.Add(h)
}

// Plot makes an image of the very size that it is drawn in, since scaling would blur or drop cells.
func (h heatMap) Plot(c draw.Canvas, p *plot.Plot) {
	if h.length == 0 {
		return
	}
	x, _ := p.Transforms(&c)
	first, last := h.times()
	area := vg.Rectangle{Min: vg.Point{X: x(first), Y: c.Min.Y}, Max: vg.Point{X: x(last), Y: c.Max.Y}}
	width, height := int(math.Ceil(float64(area.Size().X*pixelsPerPoint))), int(math.Ceil(float64(area.Size().Y*pixelsPerPoint)))
	picture, shades := image.NewNRGBA(image.Rect(0, 0, width, height)), heatShades()
	low, high := h.scale()
	for across := range width {
		firstRow, endRow := share(across, width, h.length)
		for up := range height {
			firstBand, endBand := share(up, height, int64(h.bands))
			all := nothing
			for column := firstRow / h.perColumn; column <= (endRow-1)/h.perColumn; column++ {
				for band := firstBand; band < endBand; band++ {
					all = all.join(h.at(int(column), int(band)))
				}
			}
			if !all.empty() {
				level := min(max((float64(all.high)-low)/(high-low), 0), 1)
				picture.Set(across, height-1-up, shades[int(level*float64(len(shades)-1))])
			}
		}
	}
	c.DrawImage(area, picture)
}

// share returns the items that a pixel shows, which are at least one.
func share(pixel, pixels int, items int64) (first, end int64) {
	first = int64(pixel) * items / int64(pixels)
	return first, max(int64(pixel+1)*items/int64(pixels), first+1)
}
