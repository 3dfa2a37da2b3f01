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
	// length and mark are those of the frames when they were made.
	length pulse.Dim
	mark   float64
	// Frame k covers size rows of source, from start(k) on.
	source *placement
	start  func(frame float64) float64
	size   float64
	// steps is the size of a frame's own time axis, or 0 if that is not known.
	steps int
	// spectral is set once the frames have been spectra, whose values have no order in time.
	spectral bool
}

// framed returns the placement of p's frames.
func (p *placement) framed(f tensor.Framing, length pulse.Dim) *placement {
	var before, after int64
	if f.Padded {
		before, after = int64(f.Size-f.Hop), int64(f.Hop-1)
	}
	out := p.through(windowFootprint(f.Size, before, after), length)
	out = out.pinned(length, out.mark())
	out.frames = &frameLayout{
		length: length, mark: out.mark(), source: p, size: float64(f.Size), steps: f.Size,
		start: func(frame float64) float64 { return frame*float64(f.Hop) - float64(before) },
	}
	return out
}

// layout returns what each row of p covers, or nil if that is not known.
func (p *placement) layout() *frameLayout {
	if p.frames == nil || rowsPer(p.length, p.frames.length) != 1 {
		if p.step() > 1 {
			return nil
		}
		// A row that was never gathered from others lasts until the next.
		rows := *p
		rows.frames = nil
		return &frameLayout{length: p.length, mark: p.mark(), source: &rows, size: 1, start: func(row float64) float64 { return row }}
	}
	made, now := p.frames, *p.frames
	moved := math.Round((p.mark() - made.mark) / p.step())
	now.length, now.mark, now.start = p.length, p.mark(), func(frame float64) float64 { return made.start(frame + moved) }
	return &now
}

// pieces returns where a piece of so many rows lies, given the row at which it starts. A piece of
// less than a row lies within the frame that the row holds.
func (p *placement) pieces(size float64) func(row float64) float64 {
	if size > 1-RowRounding || p.frames == nil || p.layout() == nil {
		return p.places()
	}
	f := p.layout()
	within := f.source.pieces(size * f.size)
	return func(row float64) float64 {
		frame := math.Floor(row + RowRounding)
		return within(f.start(frame) + (row-frame)*f.size)
	}
}

// RowRounding keeps a whole number of rows that was computed from fractions from falling to the one before.
const RowRounding = 1e-6

func (p placement) transformed() *placement {
	if p.frames != nil {
		p.frames = new(*p.frames)
		p.frames.spectral = true
	}
	return &p
}

// overlapped returns the placement of the hops of an overlap-add, each the start of a frame.
func (p *placement) overlapped(op tensor.OverlapFramesOp, length pulse.Dim) *placement {
	f := p.layout()
	if f == nil {
		return p.through(unknownFootprint, length)
	}
	if op.Hop < op.Size {
		f.size = rowsPer(f.source.length, p.length)
	}
	out := p.pinned(length, p.mark())
	f.steps, f.spectral, out.frames = op.Hop, false, f
	return out
}

// reshaped returns the placement after a reshape, which may pack rows into one or unpack them.
// row is the shape that follows p's time axis.
func (p *placement) reshaped(row []pulse.Dim, length pulse.Dim) *placement {
	made, from := rateRatio(length, p.length)
	for packed := p.packed; packed != nil && made < from; packed = packed.packed {
		if sameWhenLong(packed.length, length) {
			return packed
		}
	}
	switch f := p.layout(); {
	case made == from:
	case made == 1:
		return p.framed(tensor.Framing{Size: int(from), Hop: int(from)}, length)
	case from == 1 && f != nil:
		if series, found := f.seriesIn(row); found || !f.spectral {
			return p.unpacked(f, float64(made), float64(series), length)
		}
	}
	return p.through(unknownFootprint, length)
}

// seriesIn returns how many series in time a frame of this shape holds, one after the other.
func (f *frameLayout) seriesIn(row []pulse.Dim) (series int, found bool) {
	sizes, _ := pulse.Fact{Shape: row}.Static()
	if axis := slices.Index(sizes, f.steps); axis >= 0 {
		return opkit.Elements(sizes[:axis]), true
	}
	return 1, false
}

// unpacked cuts each of p's frames into so many rows. Each lies at the start of what it covers.
func (p *placement) unpacked(f *frameLayout, rows, series float64, length pulse.Dim) *placement {
	perSeries := max(rows/series, 1)
	cut := &frameLayout{length: length, source: f.source, size: f.size / perSeries, steps: int(float64(f.steps) / perSeries)}
	cut.start = func(row float64) float64 {
		frame := math.Floor((row + RowRounding) / rows)
		row -= frame * rows
		row -= math.Floor((row+RowRounding)/perSeries) * perSeries
		return f.start(frame) + row*f.size/perSeries
	}
	inSource := f.source.pieces(cut.size)
	at := func(row float64) float64 { return inSource(cut.start(row)) }
	spacing := rowsPer(sym.T(), length)
	strays := func(row float64) bool { return math.Abs(at(row)-at(0)-row*spacing) > RowRounding }
	uneven := f.source.grid.uneven || p.grid.uneven || strays(1) || strays(rows-1)
	return &placement{grid: &grid{length, at, uneven}, length: length, frames: cut, packed: p}
}
