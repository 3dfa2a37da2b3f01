package chart

import (
	"image/color"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	figureWidth vg.Length = 720
	margin      vg.Length = 10
	lineHeight  vg.Length = 18
)

var (
	ink       = color.Gray{0x22}
	faintInk  = color.Gray{0x66}
	gridStyle = draw.LineStyle{Color: color.Gray{0xe6}, Width: 0.5}

	// Most of these are Okabe and Ito's, which stay apart in colour blindness.
	colors = [...]color.NRGBA{
		{0x00, 0x72, 0xb2, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x3d, 0x2e, 0xff},
		{0xcc, 0x79, 0xa7, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x55, 0x55, 0x55, 0xff}, {0x6a, 0x3d, 0x9a, 0xff},
	}
)

func colorOf(series int) color.NRGBA { return colors[series%len(colors)] }

// mix goes a share of the way from one colour to another.
func mix(from, to color.NRGBA, share float64) color.NRGBA {
	part := func(a, b uint8) uint8 { return uint8(float64(a)*(1-share) + float64(b)*share + 0.5) }
	return color.NRGBA{part(from.R, to.R), part(from.G, to.G), part(from.B, to.B), 0xff}
}

func lettering(size vg.Length, c color.Color) text.Style {
	return text.Style{
		Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Color: c, YAlign: text.YCenter, Handler: plot.DefaultTextHandler,
	}
}

// newAxes returns an empty plot with a grid along its ticks.
func newAxes() *plot.Plot {
	p := plot.New()
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = lettering(9, ink).Font, lettering(8, ink).Font
		axis.Label.TextStyle.Color, axis.Tick.Label.Color, axis.Color, axis.Tick.Color = ink, ink, faintInk, faintInk
		axis.Padding, axis.Tick.Length, axis.Label.Padding = 0, 3, 3
	}
	p.BackgroundColor = nil
	p.Add(plotFunc(drawGrid))
	return p
}

type plotFunc func(c draw.Canvas, p *plot.Plot)

func (f plotFunc) Plot(c draw.Canvas, p *plot.Plot) { f(c, p) }

func drawGrid(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for _, tick := range p.X.Tick.Marker.Ticks(p.X.Min, p.X.Max) {
		c.StrokeLine2(gridStyle, x(tick.Value), c.Min.Y, x(tick.Value), c.Max.Y)
	}
	for _, tick := range p.Y.Tick.Marker.Ticks(p.Y.Min, p.Y.Max) {
		c.StrokeLine2(gridStyle, c.Min.X, y(tick.Value), c.Max.X, y(tick.Value))
	}
}

func fill(c draw.Canvas, with color.Color, r vg.Rectangle) {
	c.SetColor(with)
	c.Fill(r.Path())
}

// A caption is a line of text and keys, which is written from the left.
type caption struct {
	draw.Canvas
	at vg.Point
}

// captionAt starts a caption on a line of c, counted from the top.
func captionAt(c draw.Canvas, line int) *caption {
	return &caption{c, vg.Point{X: c.Min.X, Y: c.Max.Y - lineHeight*(vg.Length(line)+0.5)}}
}

const (
	wordGap  vg.Length = 10
	keyWidth vg.Length = 17
)

func (c *caption) write(style text.Style, words string) {
	c.FillText(style, c.at, words)
	c.at.X += style.Width(words) + wordGap
}

func (c *caption) title(words string) { c.write(lettering(10, ink), words) }
func (c *caption) note(words string)  { c.write(lettering(8, faintInk), words) }

func (c *caption) key(line draw.LineStyle, name string) {
	c.StrokeLine2(line, c.at.X, c.at.Y, c.at.X+keyWidth-3, c.at.Y)
	c.at.X += keyWidth
	c.write(lettering(8, ink), name)
}

// shown makes a name from a user's file fit for one line of at most so many letters. XML cannot hold
// control characters at all.
func shown(name string, most int) string {
	letters := []rune(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, name))
	if len(letters) > most {
		return string(letters[:most-1]) + "…"
	}
	return string(letters)
}
