package live

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

const (
	// pointsPerSecond and maxColumns are about what a plot can show.
	pointsPerSecond = 100
	maxColumns      = 64
)

// A point is the range of each column over a run of rows, so that no peak is lost.
type point struct {
	Step int64   `json:"step"`
	Rows int     `json:"rows"`
	Low  []value `json:"low"`
	High []value `json:"high"`
	// Clock is the events' time at step 0. Epoch is the Unix time at which that was 0, if the stream has dates.
	Clock float64 `json:"clock,omitempty"`
	Epoch float64 `json:"epoch,omitempty"`
}

// copyTo reuses the other point's memory.
func (p *point) copyTo(other *point) {
	low, high := append(other.Low[:0], p.Low...), append(other.High[:0], p.High...)
	*other = *p
	other.Low, other.High = low, high
}

func (p *point) clone() *point {
	other := new(point)
	p.copyTo(other)
	return other
}

// A value is null in JSON if it is not finite.
type value float32

func (v value) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(v), 'g', -1, 32), nil
}

// A reducer thins one output's rows into points. Neighbouring values of a wide row share a column.
type reducer struct {
	rowsPerPoint int
	emit         func(*point) // must not keep the point
	open         point        // has no rows once it is emitted
	clock, epoch float64      // of the rows that are added next
}

// newReducer takes the output's rows per second. If that is 0, for unknown, each row is a point.
func newReducer(hertz float64, emit func(*point)) *reducer {
	return &reducer{rowsPerPoint: max(int(math.Ceil(hertz/pointsPerSecond)), 1), emit: emit}
}

// add takes so many rows of f32le, from step on.
func (r *reducer) add(step int64, rows int, data []byte) {
	width := len(data) / 4 / rows
	columns := min(width, maxColumns)
	p := &r.open
	if p.Step+int64(p.Rows) != step || len(p.Low) != columns {
		r.flush()
	}
	for row := range slices.Chunk(data, 4*width) {
		if p.Rows == 0 {
			p.Step, p.Clock, p.Epoch, p.Low, p.High = step, r.clock, r.epoch, p.Low[:0], p.High[:0]
			for range columns {
				p.Low, p.High = append(p.Low, value(math.Inf(1))), append(p.High, value(math.Inf(-1)))
			}
		}
		for i := range width {
			v, column := value(math.Float32frombits(binary.LittleEndian.Uint32(row[4*i:]))), i*columns/width
			p.Low[column], p.High[column] = min(p.Low[column], v), max(p.High[column], v)
		}
		step++
		p.Rows++
		if p.Rows == r.rowsPerPoint {
			r.flush()
		}
	}
}

func (r *reducer) flush() {
	if r.open.Rows > 0 {
		r.emit(&r.open)
		r.open.Rows = 0
	}
}
