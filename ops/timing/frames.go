package timing

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A frameLayout says which rows of an earlier wire each frame covers.
type frameLayout struct {
	// length and offset are those of the wire of frames when this layout was made.
	length pulse.Dim
	offset float64
	// Frame k covers size rows of source, from start(k) on.
	source *placement
	start  func(frame float64) float64
	size   float64
	// steps is the number of samples in a frame, by which its time axis is recognised, or 0 if that is unknown.
	steps int
	// spectral is set once the frames have been spectra, whose values have no order in time.
	spectral bool
}

// afterFraming returns the placement after p's rows are cut into frames.
func (p *placement) afterFraming(f tensor.Framing, length pulse.Dim) *placement {
	var before, after int64
	if f.Padded {
		before, after = int64(f.Size-f.Hop), int64(f.Hop-1)
	}
	out := p.afterOp(windowField(f.Size, before, after), length)
	out = out.withOffset(length, out.offset())
	out.frames = &frameLayout{
		length: length, offset: out.offset(), source: p, size: float64(f.Size), steps: f.Size,
		start: func(frame float64) float64 { return frame*float64(f.Hop) - float64(before) },
	}
	return out
}

// coverage returns the input that each row of p covers, or nil if that is unknown.
func (p *placement) coverage() *frameLayout {
	if p.frames == nil || rowsPer(p.length, p.frames.length) != 1 {
		if p.stride() > 1 {
			return nil
		}
		// A row that is no frame covers the time up to the next row.
		rows := *p
		rows.frames = nil
		return &frameLayout{length: p.length, offset: p.offset(), source: &rows, size: 1, start: func(row float64) float64 { return row }}
	}
	original, current := p.frames, *p.frames
	moved := math.Round((p.offset() - original.offset) / p.stride())
	current.length, current.offset, current.start = p.length, p.offset(), func(frame float64) float64 { return original.start(frame + moved) }
	return &current
}

// placeOfParts returns where in the input a part of p lies, given the row, whole or not, at which it starts.
// Size is its length in rows. A part smaller than a row lies inside the frame that the row stands for.
func (p *placement) placeOfParts(size float64) func(row float64) float64 {
	if size > 1-RowRounding || p.frames == nil || p.coverage() == nil {
		return p.places()
	}
	f := p.coverage()
	within := f.source.placeOfParts(size * f.size)
	return func(row float64) float64 {
		frame := math.Floor(row + RowRounding)
		return within(f.start(frame) + (row-frame)*f.size)
	}
}

// RowRounding is added before rounding down, so that a count of rows such as 2.9999999 gives 3.
const RowRounding = 1e-6

// afterDFT returns p with its frames marked as spectra.
func (p placement) afterDFT() *placement {
	if p.frames != nil {
		p.frames = new(*p.frames)
		p.frames.spectral = true
	}
	return &p
}

// afterOverlapAdd returns the placement after an overlap-add, whose row k is the hop at the start of frame k.
func (p *placement) afterOverlapAdd(op tensor.OverlapFramesOp, length pulse.Dim) *placement {
	f := p.coverage()
	if f == nil {
		return p.afterOp(unknownField, length)
	}
	if op.Hop < op.Size {
		f.size = rowsPer(f.source.length, p.length)
	}
	out := p.withOffset(length, p.offset())
	f.steps, f.spectral, out.frames = op.Hop, false, f
	return out
}

// afterReshape returns the placement after a reshape, which may pack rows into one or unpack them.
// row is the shape that follows p's time axis.
func (p *placement) afterReshape(row []pulse.Dim, length pulse.Dim) *placement {
	outRows, inRows := rateRatio(length, p.length)
	for packed := p.beforeUnpacking; packed != nil && outRows < inRows; packed = packed.beforeUnpacking {
		if sameWhenLong(packed.length, length) {
			return packed
		}
	}
	switch f := p.coverage(); {
	case outRows == inRows:
	case outRows == 1:
		return p.afterFraming(tensor.Framing{Size: int(inRows), Hop: int(inRows)}, length)
	case inRows == 1 && f != nil:
		if series, found := f.seriesIn(row); found || !f.spectral {
			return p.afterUnpacking(f, float64(outRows), float64(series), length)
		}
	}
	return p.afterOp(unknownField, length)
}

// seriesIn finds the frame's own time axis in the shape of a row. It returns the number of series, such
// as channels, that lie one after another before that axis.
func (f *frameLayout) seriesIn(row []pulse.Dim) (series int, found bool) {
	sizes, _ := pulse.Fact{Shape: row}.Static()
	if axis := slices.Index(sizes, f.steps); axis >= 0 {
		return opkit.Elements(sizes[:axis]), true
	}
	return 1, false
}

// afterUnpacking returns the placement after each of p's frames is cut into the given number of rows, which are
// shared among series. Each row lies at the start of the input that it covers.
func (p *placement) afterUnpacking(f *frameLayout, rows, series float64, length pulse.Dim) *placement {
	perSeries := max(rows/series, 1)
	cut := &frameLayout{length: length, source: f.source, size: f.size / perSeries, steps: int(float64(f.steps) / perSeries)}
	cut.start = func(row float64) float64 {
		frame := math.Floor((row + RowRounding) / rows)
		row -= frame * rows
		row -= math.Floor((row+RowRounding)/perSeries) * perSeries
		return f.start(frame) + row*f.size/perSeries
	}
	inSource := f.source.placeOfParts(cut.size)
	at := func(row float64) float64 { return inSource(cut.start(row)) }
	spacing := rowsPer(sym.T(), length)
	offGrid := func(row float64) bool { return math.Abs(at(row)-at(0)-row*spacing) > RowRounding }
	uneven := f.source.grid.uneven || p.grid.uneven || offGrid(1) || offGrid(rows-1)
	return &placement{grid: &grid{length, at, uneven}, length: length, frames: cut, beforeUnpacking: p}
}
