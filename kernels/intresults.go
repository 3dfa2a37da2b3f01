package kernels

import (
	"math"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// sumFormat says how a row of sums is held.
type sumFormat uint8

const (
	sumsInt32   sumFormat = iota
	sumsParts             // several rows of int32 to add up, since their total may not fit one
	sumsInt64             // from the Go twin
	sumsFloat32           // of inputs that stay floats
)

// scaling names a routine that applies a Rounding to vectors.
type scaling int

const (
	scaleNone      scaling = iota
	scaleTwice             // RoundTwice by small multipliers
	scaleRectified         // the same, where negative values are clamped anyway
	scaleQuarters          // the same, of sums that leave two bits of room
	scaleLarge             // RoundTwice by any multipliers, of sums that leave room
	scaleOnce
	scaleFloat64
	scaleFloat32
	scalings
)

// results turns an IntMatrix's sums into what Apply stores.
type results struct {
	// routine is zero where Go does it.
	routine    routine
	scaling    scaling
	cols       int
	saturation saturation
	columns    columnConstants
	rescaler

	format sumFormat
	// parts counts those of sumsParts, which are partCols apart.
	parts, partCols int
	// bias is what the sums still lack, if they have more than 32 bits.
	bias []int64
	// wraps says that a sum has 32 bits, and rowScaled that its row has a scale.
	wraps, rowScaled bool
	floats           Finish
}

// prepare picks the routine. No sum of column c is further than bound(c) from zero.
func (s *results) prepare(p *IntProduct, bound func(col int) int64) {
	s.cols, s.rescaler, s.wraps = p.Cols, newRescaler(p.Result, p.Cols), p.Input.Size() != 2
	vectors := active.routines != nil && (s.format == sumsInt32 || s.format == sumsFloat32)
	if s.element == Float32 {
		s.floats, s.floats.Bias, s.floats.Slope = p.Finish, nil, slices.Clone(p.Finish.Slope)
		s.columns.scales, s.columns.biases = s.scales32(), columnList[float32](s.cols)
		copy(s.columns.biases, p.Finish.Bias)
		s.scales, s.multipliers = nil, nil // They are only for results that are integers.
		switch {
		case !vectors:
		case s.format == sumsFloat32:
			s.routine = active.scaleFloats
		case s.rowScaled:
			s.routine = active.scaleByRow
		default:
			s.routine = active.scaleInts
		}
	} else if vectors && s.suitsVectors() {
		how, ok := s.chooseScaling(bound)
		if ok {
			s.routine, s.scaling, s.saturation = active.rescale[how][s.element.shift()], how, s.target.saturation()
		}
	}
}

// columnList returns a list for columnConstants that starts on a cache line.
func columnList[T int32 | float32 | float64](cols int) []T {
	n := roundUp(cols, active.lanes)
	return memory.As[T](alignedBytes(make([]byte, n*int(unsafe.Sizeof(T(0)))+cacheLine)))[:n]
}

func (s *results) scales32() []float32 {
	scales := columnList[float32](s.cols)
	for c, scale := range s.scales {
		scales[c] = float32(scale)
	}
	return scales
}

// chooseScaling also fills the lists that the scaling reads.
func (s *results) chooseScaling(bound func(col int) int64) (how scaling, ok bool) {
	switch s.rounding {
	case Unscaled:
		return scaleNone, true
	case RoundAway:
		if s.findExactShifters() {
			return scaleOnce, true
		}
		s.columns.scales64 = columnList[float64](s.cols)
		copy(s.columns.scales64, s.scales)
		return scaleFloat64, slices.Max(s.scales) < 1
	case RoundEven:
		s.columns.scales = s.scales32()
		return scaleFloat32, true
	}

	small := !slices.ContainsFunc(s.multipliers, func(m Multiplier) bool { return !m.small() })
	lists := &s.columns
	lists.multipliers, lists.halves, lists.shifts = columnList[int32](s.cols), columnList[int32](s.cols), columnList[int32](s.cols)
	switch {
	case s.rounding == RoundOnce:
		how, ok = scaleOnce, small
	case !small:
		how, ok, lists.powers = scaleLarge, true, columnList[int32](s.cols)
	case s.low >= s.zero && s.element.Size() == 1:
		how, ok = scaleRectified, true
	case s.element.Size() == 1 && s.leavesTwoBits(bound):
		how, ok = scaleQuarters, true
	default:
		how, ok = scaleTwice, true
	}
	for c, m := range s.multipliers {
		column := m.ofHighWord()
		switch how {
		case scaleOnce:
			column.multiplier = int32(m.short() << 16)
		case scaleQuarters:
			column.half, column.shift = column.half<<2, column.shift+2
		case scaleLarge:
			left := min(max(m.Shift, 0), 30)
			column, lists.powers[c], ok = m.ofRounded(), 1<<left, ok && bound(c) < 1<<(30-left)
		}
		lists.multipliers[c], lists.halves[c], lists.shifts[c] = column.multiplier, column.half, column.shift
	}
	return how, ok
}

func (s *results) leavesTwoBits(bound func(col int) int64) bool {
	for c, m := range s.multipliers {
		if m.ofHighWord().shift > 28 || bound(c) >= 1<<29 {
			return false
		}
	}
	return true
}

func (s *results) finish(dst, sums ByteRows, residual Rows, rows int) {
	if s.element != Float32 {
		s.store(dst, sums, s.saturation, rows)
		return
	}
	f, out, limits := &s.floats, dst.floats(), unbounded
	clampsLast := f.Clamp && (residual.Data != nil || f.Slope != nil)
	if f.Clamp && !clampsLast {
		limits = floatSaturation(f.Min, f.Max)
	}
	s.store(dst, sums, limits, rows)
	f.complete(out, residual, clampsLast, rows, s.cols)
}

// complete applies what follows the bias to sums that are already stored. It clamps only if it is told to.
func (f *Finish) complete(out, residual Rows, clamp bool, rows, cols int) {
	if residual.Data != nil {
		Binary(Add, out, out, residual, SplatNone, rows, cols)
	}
	if f.Slope != nil {
		Binary(PRelu, out, out, Rows{Data: f.Slope}, SplatNone, rows, cols)
	}
	if clamp {
		Binary(Max, out, out, Rows{Data: unsafe.Slice(&f.Min, 1)}, SplatB, rows, cols)
		Binary(Min, out, out, Rows{Data: unsafe.Slice(&f.Max, 1)}, SplatB, rows, cols)
	}
	if f.Then != Identity {
		Unary(f.Then, out, out, rows, cols)
	}
	if f.Ramp.Slope != 0 {
		f.Ramp.Apply(out, out, rows, cols)
	}
}

func (s *results) store(dst, sums ByteRows, limits saturation, rows int) {
	bytes := s.cols << s.element.shift()
	if s.routine == 0 {
		for r := range rows {
			s.storeGo(dst.row(r, bytes), sums.row(r, sums.Stride), limits)
		}
		return
	}
	var job convertJob
	job.a = operand{unsafe.Pointer(unsafe.SliceData(sums.Data)), sums.Stride}
	job.rows, job.columns, job.saturation = rows, &s.columns, limits
	if s.rowScaled {
		job.b = termsOf(sums)
	}
	if s.cols >= active.lanes {
		job.dst, job.cols = dst.operand(rows, bytes), s.cols
		call(s.routine, unsafe.Pointer(&job))
		return
	}
	// A routine stores whole vectors, for which only the scratch has room.
	job.dst, job.cols = operand{job.a.data, sums.Stride}, active.lanes
	call(s.routine, unsafe.Pointer(&job))
	for r := range rows {
		copy(dst.row(r, bytes), sums.row(r, bytes))
	}
}

func (s *results) storeGo(dst, sums []byte, limits saturation) {
	if s.element != Float32 {
		for c := range s.cols {
			s.set(dst, c, s.scaled(s.sum(sums, c), c))
		}
		return
	}
	rowScale, low, high := float32(1), math.Float32frombits(limits.low), math.Float32frombits(limits.high)
	if s.rowScaled {
		rowScale = termsOfRow(sums).scale
	}
	for c := range s.cols {
		x := memory.As[float32](sums)[c]
		if s.format != sumsFloat32 {
			x = float32(s.sum(sums, c))
		}
		memory.As[float32](dst)[c] = min(max(float32(x*s.columns.scales[c]*rowScale)+s.columns.biases[c], low), high)
	}
}

func (s *results) sum(sums []byte, col int) (sum int64) {
	switch s.format {
	case sumsInt64:
		sum = s.bias[col] + memory.As[int64](sums)[col]
	case sumsParts:
		sum = s.bias[col]
		for part := range s.parts {
			sum += int64(memory.As[int32](sums)[part*s.partCols+col])
		}
	default:
		sum = int64(memory.As[int32](sums)[col])
	}
	if s.wraps {
		return int64(int32(sum))
	}
	return sum
}
