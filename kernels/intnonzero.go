package kernels

import (
	"math/bits"
	"unsafe"
)

// skipping lets a single row read only the weights of its inputs that are not zero. After a ReLU that is about half
// of them, and a row's time is that of fetching its weights. It takes a second copy, with a cache line for each
// input and strip. The routine interleaves four such lines as it goes.
type skipping struct {
	weights []byte
	depth   int
	orders  *[256][8]byte
}

const (
	// skippingCols is the width of a strip.
	skippingCols = cacheLine
	// Fewer inputs do not repay the listing. The place of more, in units of eight bytes, would not fit 16 bits.
	minSkippingDepth, maxSkippingDepth = 64, 1 << 13
)

// nonzeroOrders has the positions of the ones in each byte.
var nonzeroOrders = func() (orders [256][8]byte) {
	for mask := range orders {
		for i, left := 0, uint(mask); left != 0; i, left = i+1, left&(left-1) {
			orders[mask][i] = byte(bits.TrailingZeros(left))
		}
	}
	return orders
}()

// skipsZeros reports whether the first of the plans for one row could. Inputs must never be below their zero point.
func (p *intPacker) skipsZeros() bool {
	plans := p.m.oneRow
	if onARM || plans == nil || plans[0].kind != oneRowBytes || plans[0].routine != active.oneRow[skippingCols/active.lanes] {
		return false
	}
	low, _ := p.Input.limits()
	return p.InputZero == low && p.depth >= minSkippingDepth && p.depth <= maxSkippingDepth
}

// SkipZeros readies m for single rows whose weights come from beyond L1. If its inputs are rectified,
// it may then hold the weights twice. It must be called before MoveTo, and before m is in use.
func (m *IntMatrix) SkipZeros() {
	if !m.skippable || m.oneRow[0].skipping != nil {
		return
	}
	const group = 4
	plan, depth, width := &m.oneRow[0], m.panels[0].end, len(m.panels[0].weights)/m.panels[0].end
	cols := plan.count * skippingCols
	weights := alignedBytes(make([]byte, cols*depth+cacheLine))[:cols*depth]
	for col := range cols {
		to := weights[col/skippingCols*skippingCols*depth+placeInLine(col%skippingCols):]
		from := m.panels[col/width].weights[col%width*group:]
		for member := range group {
			copyStrided(to[member*skippingCols:], group*skippingCols, from[member:], group*width, depth/group, 0)
		}
	}
	plan.skipping = &skipping{weights, depth, &nonzeroOrders}
}

// placeInLine undoes the interleaving, which deals each 16 bytes of a vector out to four vectors of sums.
func placeInLine(col int) int {
	vector, lane := col/active.lanes, col%active.lanes
	return vector/4*4*active.lanes + lane/4*16 + vector%4*4 + lane%4
}

// lists takes room for the inputs' values and places from the scratch.
func (s *skipping) lists(scratch []byte) (values, places *byte, rest []byte) {
	most := s.depth + 8
	return unsafe.SliceData(scratch), &scratch[most], scratch[3*most:]
}

func (m *IntMatrix) skipped() *skipping {
	if m.oneRow == nil {
		return nil
	}
	return m.oneRow[0].skipping
}
