package timing

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A placement says where the rows of a wire lie on a grid: row k lies at k×stride+offset.
//
// The offset follows from the wire's length, since a row is timed at the input that completes it. After
// an unpadded window of 400 samples, the first row exists once T is 400, so it lies at sample 399. This
// holds however an exporter has divided padding between ops. There are two corrections:
//
//   - Upsampling makes several rows at once. They are spread over the input that they waited for.
//   - A row never lies outside its receptive field, as it would if the signal's end were padded or cut.
type placement struct {
	grid   *grid
	length pulse.Dim
	// offsetByLength is the offset that the length implies, before the second correction.
	offsetByLength float64
	// earliest and latest bound the receptive field of row 0, in rows of the grid. They are infinite if unknown.
	earliest, latest float64
	// upsampling is the factor by which the rate has risen, or 0 once the rows are aligned with beforeDownsampling again.
	upsampling float64
	// frames is what each row covers, if the rows are or were frames of another wire.
	frames *frameLayout

	// The rest are earlier wires, whose places these rows take again if an op undoes the change.
	beforeDownsampling *placement // before the rate last fell
	beforePadding      *placement // before the pads that directly precede this wire
	beforeResizing     *placement // before the length last changed, at the same rate
	beforeUnpacking    *placement // before a reshape cut each row into several
}

// A grid is a series of rows whose places are known, such as the input's, or rows that were cut from frames.
type grid struct {
	length pulse.Dim
	// at returns the place of a row, in units of T.
	at func(row float64) float64
	// uneven is set if the places are not equally far apart, as when the frames overlapped.
	uneven bool
}

// inputGrid is the grid of the input itself: row k lies at k.
var inputGrid = &grid{length: sym.T(), at: func(row float64) float64 { return row }}

func evenlyPlaced(length pulse.Dim) *placement {
	return &placement{grid: inputGrid, length: length}
}

// rowsPer returns how many rows of one length pass for each row of another.
func rowsPer(length, other pulse.Dim) float64 {
	rows, per := rateRatio(length, other)
	return float64(rows) / float64(per)
}

// rateRatio is rowsPer as a fraction in lowest terms.
func rateRatio(length, other pulse.Dim) (rows, per int64) {
	rise, period := sym.Rate(length)
	otherRise, otherPeriod := sym.Rate(other)
	common := sym.GCD(rise*otherPeriod, period*otherRise)
	return rise * otherPeriod / common, period * otherRise / common
}

// sameWhenLong reports whether two lengths are equal for all but the shortest inputs.
func sameWhenLong(length, other pulse.Dim) bool {
	if length.Equal(other) {
		return true
	}
	difference, settles := sym.Limit(length.Sub(other))
	return settles && difference == 0
}

func (p *placement) stride() float64 { return rowsPer(p.grid.length, p.length) }
func (p *placement) offset() float64 { return min(max(p.offsetByLength, p.earliest), p.latest) }

// places returns the place of each row, in units of T.
func (p *placement) places() func(row float64) float64 {
	rows, per := rateRatio(p.grid.length, p.length)
	at, offset := p.grid.at, p.offset()
	return func(row float64) float64 { return at(row*float64(rows)/float64(per) + offset) }
}

// withLength returns p at another length, with the offset that the length implies. If both wires grow
// one row at a time, that is a single value. Otherwise it is a range, and the value nearest to guess is taken.
func (p placement) withLength(length pulse.Dim, guess float64) *placement {
	p.length, p.offsetByLength = length, guess
	rows, per := rateRatio(p.grid.length, length)
	if low, high, known := sym.Settled(p.grid.length.Mul(sym.Const(per)).Sub(length.Mul(sym.Const(rows)))); known {
		newestRow, nextRow := float64(low+rows-per)/float64(per), float64(high)/float64(per)
		p.offsetByLength = min(max(guess, min(newestRow, nextRow)), max(newestRow, nextRow))
	}
	return &p
}

// withOffset returns p at another length, with an offset that is known exactly.
func (p placement) withOffset(length pulse.Dim, offset float64) *placement {
	p.length, p.offsetByLength, p.earliest, p.latest, p.upsampling, p.beforePadding = length, offset, offset, offset, 0, nil
	return &p
}

// A receptiveField says which rows of its input an op reads for its first output row.
type receptiveField struct {
	first, last float64
	// anchor is the input row at which the output row is timed, if the op lowers the rate.
	anchor float64
	// pads is set if the op only adds rows before or after its input.
	pads bool
}

var unknownField = receptiveField{first: math.Inf(-1), last: math.Inf(1)}

// windowField is that of a window of span rows, over a signal that is padded by before and after.
func windowField(span int, before, after int64) receptiveField {
	last := int64(span-1) - before
	return receptiveField{first: float64(-before), last: float64(last), anchor: float64(last - after)}
}

// afterOp returns the placement after an op with this receptive field, whose output has the given length.
func (p *placement) afterOp(f receptiveField, length pulse.Dim) *placement {
	rowsLost, _, _ := sym.Settled(p.length.Sub(length))
	// Padding at both ends prepares for a window. If it restores an earlier length, that is a coincidence.
	padsBothEnds := f.pads && f.first < 0 && f.first > float64(rowsLost)
	if same := p.earlierWithLength(length); same != nil && !padsBothEnds {
		return same
	}
	out, stride, offset, rateChange := *p, p.stride(), p.offset(), rowsPer(length, p.length)
	if rateChange > 1 {
		f, out.upsampling = unknownField, max(p.upsampling, 1)*rateChange
	} else if f.pads {
		out.earliest, out.latest = offset, offset
	}
	out.earliest, out.latest = out.earliest+f.first*stride, out.latest+f.last*stride
	out.beforeResizing, out.beforePadding = nil, nil
	if rateChange == 1 {
		out.beforeResizing = p
	}
	unpadded := cmp.Or(p.beforePadding, p)
	if f.pads {
		out.beforePadding = unpadded
	}
	guess := p.offsetByLength + float64(rowsLost)*stride
	if rateChange < 1 {
		out.upsampling, out.beforeDownsampling, guess = 0, unpadded, offset+f.anchor*stride
	} else if out.upsampling > 0 && !f.pads {
		return out.afterUpsampling(length)
	}
	switch next := out.withLength(length, guess); {
	case next.offsetByLength > next.latest:
		return next.asGrid() // The signal's end was cut off, which must not shift the wires after this one.
	case f.first < f.last && next.offsetByLength == next.offset() && next.offsetByLength >= unpadded.offset():
		return next.withOffset(length, next.offsetByLength) // The window has used up all the padding, so the offset is final.
	default:
		return next
	}
}

// earlierWithLength returns p or an earlier placement that has the given length, or nil. Ops that together keep
// the length, such as a pad and a convolution, are trained to keep row k at the place of row k.
func (p *placement) earlierWithLength(length pulse.Dim) *placement {
	for earlier := p; earlier != nil; earlier = earlier.beforeResizing {
		if sameWhenLong(earlier.length, length) {
			return earlier
		}
	}
	// A row that was unpacked and is packed again keeps its place too.
	if p.beforeUnpacking != nil && p.beforeUnpacking.stride() <= 1 && sameWhenLong(p.beforeUnpacking.length, length) {
		return p.beforeUnpacking
	}
	return nil
}

// afterUpsampling returns p at a length that follows upsampling. As in an encoder and its decoder, the rows
// start where the signal did before it was downsampled, as far as the length allows.
func (p *placement) afterUpsampling(length pulse.Dim) *placement {
	if p.beforeDownsampling == nil {
		return p.withLength(length, p.offset())
	}
	encoded := p.beforeDownsampling
	for encoded.beforeDownsampling != nil && rowsPer(encoded.length, length) < 1 {
		encoded = encoded.beforeDownsampling
	}
	start := encoded.offset()
	if encoded.grid != p.grid {
		start = (encoded.places()(0) - p.grid.at(0)) / (p.grid.at(1) - p.grid.at(0))
	}
	_, differs, sameRate := sym.Settled(sym.Abs(encoded.length.Sub(length)))
	switch out := p.withLength(length, start); {
	case sameWhenLong(encoded.length, length):
		return encoded
	case sameRate && (float64(differs) < p.upsampling || math.Abs(out.offsetByLength-start) < RowRounding):
		return encoded.withOffset(length, encoded.offset()).asGrid()
	default:
		return out
	}
}

// asGrid makes p's rows the grid from which later rows are measured, so that no earlier op bears on them.
func (p *placement) asGrid() *placement {
	out := &placement{grid: &grid{p.length, p.places(), p.grid.uneven}, length: p.length, beforeDownsampling: p.beforeDownsampling, beforeResizing: p.beforeResizing}
	if p.frames != nil && rowsPer(p.length, p.frames.length) == 1 {
		out.frames = p.coverage()
		out.frames.offset = 0
	}
	return out
}
