package timing

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A placement says where in the graph's input the rows of a wire lie: row k at k×step+mark on a grid.
//
// The mark follows from the wire's length, since a row belongs to the input that brings it into
// being. That is so however an exporter has divided padding between ops. Two things correct it.
// Rows that come in bursts, as after an upsampling, are spread over the input that they wait for. And
// a row never lies outside the input that it reads, as it would if the signal's end were padded or cut.
type placement struct {
	grid   *grid
	length pulse.Dim
	// byLength is the mark that the length gives.
	byLength float64
	// Row 0 reads no row of the grid before earliest or after latest. They are infinite if unknown.
	earliest, latest float64
	// finer is the wire before the rate last went down, and unpadded the one before the padding of this.
	finer, unpadded *placement
	// before is the wire of the same rate before the length last changed.
	before *placement
	// burst is the factor by which the rate has risen, until the rows have their finer wire's places again. Then it is 0.
	burst float64
	// frames is set once the rows have been frames of another wire.
	frames *frameLayout
	// packed is the wire that a reshape unpacked into these rows. Another reshape may undo that.
	packed *placement
}

// A grid is a series of rows whose places are known, such as the input's, or rows that were cut from frames.
type grid struct {
	length pulse.Dim
	// at returns the place of a row, in units of T.
	at func(row float64) float64
	// uneven is set if the places are not equally far apart, as when the frames overlapped.
	uneven bool
}

// ticks is the grid of T itself.
var ticks = &grid{length: sym.T(), at: func(row float64) float64 { return row }}

func evenlyPlaced(length pulse.Dim) *placement {
	return &placement{grid: ticks, length: length}
}

// rowsPer returns how many rows of one length pass for each row of another.
func rowsPer(length, other pulse.Dim) float64 {
	rows, per := rateRatio(length, other)
	return float64(rows) / float64(per)
}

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

func (p *placement) step() float64 { return rowsPer(p.grid.length, p.length) }
func (p *placement) mark() float64 { return min(max(p.byLength, p.earliest), p.latest) }

// places returns the place of each row, in units of T.
func (p *placement) places() func(row float64) float64 {
	rows, per := rateRatio(p.grid.length, p.length)
	at, mark := p.grid.at, p.mark()
	return func(row float64) float64 { return at(row*float64(rows)/float64(per) + mark) }
}

// resized returns p at another length, with the mark nearest to a guess that this length allows.
// It allows one mark if both wires grow row by row, and a range if either grows in bursts.
func (p placement) resized(length pulse.Dim, guess float64) *placement {
	p.length, p.byLength = length, guess
	rows, per := rateRatio(p.grid.length, length)
	if low, high, known := sym.Settled(p.grid.length.Mul(sym.Const(per)).Sub(length.Mul(sym.Const(rows)))); known {
		newestRow, nextRow := float64(low+rows-per)/float64(per), float64(high)/float64(per)
		p.byLength = min(max(guess, min(newestRow, nextRow)), max(newestRow, nextRow))
	}
	return &p
}

// pinned returns p at another length, with a mark that is known.
func (p placement) pinned(length pulse.Dim, mark float64) *placement {
	p.length, p.byLength, p.earliest, p.latest, p.burst, p.unpadded = length, mark, mark, mark, 0, nil
	return &p
}

// A footprint says which rows of its input an op reads for its first row.
type footprint struct {
	first, last float64
	// own is the one that the row belongs to, if the op lowers the rate.
	own float64
	// pads is set if the op only puts rows around its input's.
	pads bool
}

var unknownFootprint = footprint{first: math.Inf(-1), last: math.Inf(1)}

// windowFootprint is that of a window with so much padding at the signal's ends.
func windowFootprint(span int, before, after int64) footprint {
	last := int64(span-1) - before
	return footprint{first: float64(-before), last: float64(last), own: float64(last - after)}
}

// through returns the placement after an op that gives rows of the given length.
func (p *placement) through(f footprint, length pulse.Dim) *placement {
	shorter, _, _ := sym.Settled(p.length.Sub(length))
	// Padding at both ends serves a window, and brings back an earlier length only by chance.
	padsBothEnds := f.pads && f.first < 0 && f.first > float64(shorter)
	if same := p.restoredBy(length); same != nil && !padsBothEnds {
		return same
	}
	out, step, mark, faster := *p, p.step(), p.mark(), rowsPer(length, p.length)
	if faster > 1 {
		f, out.burst = unknownFootprint, max(p.burst, 1)*faster
	} else if f.pads {
		out.earliest, out.latest = mark, mark
	}
	out.earliest, out.latest = out.earliest+f.first*step, out.latest+f.last*step
	out.before, out.unpadded = nil, nil
	if faster == 1 {
		out.before = p
	}
	unpadded := cmp.Or(p.unpadded, p)
	if f.pads {
		out.unpadded = unpadded
	}
	guess := p.byLength + float64(shorter)*step
	if faster < 1 {
		out.burst, out.finer, guess = 0, unpadded, mark+f.own*step
	} else if out.burst > 0 && !f.pads {
		return out.decoded(length)
	}
	switch next := out.resized(length, guess); {
	case next.byLength > next.latest:
		return next.asGrid() // The end that was cut off must move no later mark.
	case f.first < f.last && next.byLength == next.mark() && next.byLength >= unpadded.mark():
		return next.pinned(length, next.byLength) // No padding is left that a later cut could take back.
	default:
		return next
	}
}

// restoredBy returns p or an earlier wire that has the given length, or nil. Whatever their rows
// read, ops that together keep the length keep the places, as a model is trained to.
func (p *placement) restoredBy(length pulse.Dim) *placement {
	for earlier := p; earlier != nil; earlier = earlier.before {
		if sameWhenLong(earlier.length, length) {
			return earlier
		}
	}
	// Nor does a row move whose values were taken apart and put together again.
	if p.packed != nil && p.packed.step() <= 1 && sameWhenLong(p.packed.length, length) {
		return p.packed
	}
	return nil
}

// decoded returns p at a length that follows a rise in the rate. Such rows come in bursts, and start
// where those did from which the slower rows were made, as far as the length allows.
func (p *placement) decoded(length pulse.Dim) *placement {
	if p.finer == nil {
		return p.resized(length, p.mark())
	}
	encoded := p.finer
	for encoded.finer != nil && rowsPer(encoded.length, length) < 1 {
		encoded = encoded.finer
	}
	start := encoded.mark()
	if encoded.grid != p.grid {
		start = (encoded.places()(0) - p.grid.at(0)) / (p.grid.at(1) - p.grid.at(0))
	}
	_, differs, sameRate := sym.Settled(sym.Abs(encoded.length.Sub(length)))
	switch out := p.resized(length, start); {
	case sameWhenLong(encoded.length, length):
		return encoded
	case sameRate && (float64(differs) < p.burst || math.Abs(out.byLength-start) < RowRounding):
		return encoded.pinned(length, encoded.mark()).asGrid()
	default:
		return out
	}
}

// asGrid makes p's rows the grid from which later rows are measured.
func (p *placement) asGrid() *placement {
	out := &placement{grid: &grid{p.length, p.places(), p.grid.uneven}, length: p.length, finer: p.finer, before: p.before}
	if p.frames != nil && rowsPer(p.length, p.frames.length) == 1 {
		out.frames = p.layout()
		out.frames.mark = 0
	}
	return out
}
