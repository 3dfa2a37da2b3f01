package chart

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
)

const (
	// A long signal has from half as many columns up to this many, which is about one for each pixel.
	maxColumns = 2048
	maxBands   = 128
)

// An extent is the range of some values. With none, low is above high.
type extent struct{ low, high float32 }

var nothing = extent{float32(math.Inf(1)), float32(math.Inf(-1))}

func (e extent) empty() bool { return e.low > e.high }

func (e extent) join(other extent) extent {
	return extent{min(e.low, other.low), max(e.high, other.high)}
}

// An envelope reduces a signal of any length and width to a grid of extents. Whenever its columns
// run out, it joins them in pairs, so no peak is lost and the length need not be known.
type envelope struct {
	width, bands int
	// cells holds the bands of each column in turn.
	cells             []extent
	length, perColumn int64 // in rows
	nonFinite         int64
}

func newEnvelope(width int) *envelope {
	return &envelope{width: width, bands: min(width, maxBands), perColumn: 1}
}

func (e *envelope) add(out pulse.Output) {
	if out.Ints != nil {
		addRows(e, out.Ints)
	} else {
		addRows(e, out.Floats)
	}
}

func addRows[T float32 | int64](e *envelope, values []T) {
	for ; len(values) >= e.width; values = values[e.width:] {
		column := e.nextRow()
		for i, value := range values[:e.width] {
			x, band := float32(value), i
			if e.bands < e.width {
				band = int(int64(i) * int64(e.bands) / int64(e.width))
			}
			if math.Abs(float64(x)) <= math.MaxFloat32 {
				column[band] = column[band].join(extent{x, x})
			} else {
				e.nonFinite++
			}
		}
	}
}

// nextRow returns the column that one more row falls in.
func (e *envelope) nextRow() []extent {
	if e.length == maxColumns*e.perColumn {
		e.halve()
	}
	if e.length == int64(e.columns())*e.perColumn {
		for range e.bands {
			e.cells = append(e.cells, nothing)
		}
	}
	e.length++
	return e.cells[len(e.cells)-e.bands:]
}

func (e *envelope) halve() {
	for column := range maxColumns / 2 {
		for band := range e.bands {
			e.cells[column*e.bands+band] = e.at(2*column, band).join(e.at(2*column+1, band))
		}
	}
	e.cells, e.perColumn = e.cells[:len(e.cells)/2], 2*e.perColumn
}

func (e *envelope) columns() int { return len(e.cells) / e.bands }

func (e *envelope) at(column, band int) extent { return e.cells[column*e.bands+band] }

// middle returns the place, in rows, halfway between a column's first row and its last.
func (e *envelope) middle(column int) float64 {
	first := int64(column) * e.perColumn
	return float64(first+min(first+e.perColumn, e.length)-1) / 2
}

func (e *envelope) whole() extent {
	all := nothing
	for _, cell := range e.cells {
		all = all.join(cell)
	}
	return all
}
