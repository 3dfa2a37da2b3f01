package kernels

import (
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// PackMatrix packs K×cols row-major weights, where K is the sum of segments. An input row is one
// address for each segment, and address j points at segments[j] floats: the taps of a convolution,
// say, or the pieces of a concatenation. Every segment has at least one float.
func PackMatrix(weights []float32, segments []int, cols int, finish Finish) *Matrix {
	return packDense(packer{weights: weights, segments: segments, cols: cols, finish: finish})
}

// PackInOrder is PackMatrix for sums whose rounding matters. With more than 16 columns, each takes its
// terms one by one, first to last, and rounds once for each, so that all tiers give the same bits.
func PackInOrder(weights []float32, segments []int, cols int, finish Finish) *Matrix {
	return packDense(packer{weights: weights, segments: segments, cols: cols, finish: finish, inOrder: cols > widestVector})
}

// widestVector is the most floats in a vector of any tier.
const widestVector = 16

func packDense(p packer) *Matrix {
	for _, n := range p.segments {
		p.depth += n
	}
	p.check()
	return p.pack(p.planDense())
}

// PackDepthwise packs taps×cols weights. An input row is taps addresses of cols floats each, and
// column c of the result is the sum over t of input[t][c]*weights[t][c].
func PackDepthwise(weights []float32, taps, cols int, finish Finish) *Matrix {
	p := packer{weights: weights, segments: slices.Repeat([]int{1}, taps), depth: taps, cols: cols, finish: finish}
	p.check()
	return p.pack(p.divide(layoutDepthwise, cols, widest()))
}

type packer struct {
	weights     []float32
	segments    []int
	depth, cols int
	finish      Finish
	inOrder     bool
}

// block is the part of a matrix that one panel holds.
type block struct {
	layout      layout
	vectors     int
	first, cols int
	top, bottom int
}

func (p *packer) check() {
	if p.cols < 1 || len(p.segments) == 0 || slices.Min(p.segments) < 1 || len(p.weights) < p.depth*p.cols {
		panic(fmt.Sprintf("kernels: %d weights do not make a matrix of segments %v and %d columns", len(p.weights), p.segments, p.cols))
	}
}

func widest() int {
	if active.routines == nil {
		return 1
	}
	return widestPanel
}

// divide cuts the first cols columns into panels of nearly equal widths.
func (p *packer) divide(l layout, cols, widest int) (blocks []block) {
	for first := 0; first < cols; {
		left := ceilDiv(cols-first, active.lanes)
		vectors := ceilDiv(left, ceilDiv(left, widest))
		b := block{l, vectors, first, min(vectors*active.lanes, cols-first), 0, p.depth}
		blocks, first = append(blocks, b), first+b.cols
	}
	return blocks
}

func (p *packer) planDense() []block {
	if p.inOrder {
		// Only dense tiles of two vectors or more keep one sum for each column.
		return p.divide(layoutDense, p.cols, widest())
	}
	if p.cols <= widestPanel && p.depth >= active.lanes*len(p.segments) {
		return []block{{layoutDot, p.cols, 0, p.cols, 0, p.depth}}
	}
	full := p.divide(layoutDense, p.cols, widest())
	if last, worthwhile := p.pairedEnd(); worthwhile {
		full = append(p.divide(layoutDense, last.first, widest()), last)
	}
	// Narrow panels hug a band more closely, but are less efficient.
	best := full
	for _, blocks := range [][]block{full, p.divide(layoutDense, p.cols, 1)} {
		if banded := p.trim(blocks); 4*work(banded) <= 3*work(best) {
			best = banded
		}
	}
	return best
}

// pairedEnd returns a paired panel for the last columns. That pays where they would leave half a
// vector empty, and where they are so few that broadcasting the inputs would set the pace.
func (p *packer) pairedEnd() (last block, worthwhile bool) {
	if active.routines == nil || active.tiles[layoutPaired][1][1] == 0 {
		return block{}, false
	}
	steps := 1 // Adding up the pairs costs about this much.
	for _, n := range p.segments {
		steps += ceilDiv(n, 2)
	}
	half := active.lanes / 2
	halves := ceilDiv(p.cols, half)
	if halves <= 2 {
		return block{layoutPaired, halves, 0, p.cols, 0, p.depth}, steps < p.depth
	}
	first, fitsOnePanel := (halves-3)*half, halves > 3 && halves < 2*widestPanel
	return block{layoutPaired, 3, first, p.cols - first, 0, p.depth}, halves%2 == 1 && !fitsOnePanel && 3*steps < 2*p.depth
}

// trim drops each block's leading and trailing rows of zeros, but always leaves it one row.
func (p *packer) trim(blocks []block) []block {
	blocks = slices.Clone(blocks)
	for i := range blocks {
		b := &blocks[i]
		empty := func(k int) bool {
			return !slices.ContainsFunc(p.weights[k*p.cols+b.first:][:b.cols], func(w float32) bool { return w != 0 })
		}
		for b.bottom-b.top > 1 && empty(b.top) {
			b.top++
		}
		for b.bottom-b.top > 1 && empty(b.bottom-1) {
			b.bottom--
		}
	}
	return blocks
}

// work counts half vectors of weights.
func work(blocks []block) (total int) {
	for _, b := range blocks {
		halves := 2 * b.vectors
		if b.layout == layoutPaired {
			halves = b.vectors
		}
		total += halves * (b.bottom - b.top)
	}
	return total
}

// cacheBytes is about what L2 holds. Larger weights are prefetched a panel ahead.
const cacheBytes = 1 << 20

func (p *packer) pack(blocks []block) *Matrix {
	// Every tile's height divides blockStep, or nearly so.
	const blockStep, blockFloats = 24, 1 << 16
	m := &Matrix{
		addresses: len(p.segments), cols: p.cols, then: p.finish.Then, ramp: p.finish.Ramp,
		blockRows: blockStep * min(max(blockFloats/blockStep/p.depth, 3), 12),
	}
	size := 0
	for _, b := range blocks {
		size += (2 + p.steps(b)) * b.vectors * active.lanes
	}
	// One allocation keeps the panels in the order in which they are read.
	store := makeAligned(size)
	for _, b := range blocks {
		packed := p.panel(b, func(vectors int) (taken []float32) {
			taken, store = store[:vectors*active.lanes], store[vectors*active.lanes:]
			return taken
		})
		m.panels, m.bytes = append(m.panels, packed), m.bytes+4*len(packed.weights)
	}
	m.sparse, m.band = p.sparsity(blocks, m.bytes), p.band(blocks)
	for m.twins+2 <= len(blocks) && p.fillsPanel(blocks[m.twins]) && p.fillsPanel(blocks[m.twins+1]) {
		m.twins += 2
	}
	m.prefetchOwnPanels()
	return m
}

func (m *Matrix) prefetchOwnPanels() {
	if m.bytes > cacheBytes {
		m.Precede(nil)
	}
}

// Precede has each panel prefetch the next, and the last prefetch the first of next, unless that is nil.
// It is for weights that do not stay in the cache, and must come before any Apply.
func (m *Matrix) Precede(next *Matrix) {
	for i := range m.panels {
		p, following := &m.panels[i], m.panels[i+1:]
		if len(following) == 0 && next != nil {
			following = next.panels
		}
		if len(following) > 0 {
			p.ahead = int(uintptr(unsafe.Pointer(&following[0].weights[0])) - uintptr(unsafe.Pointer(&p.weights[0])))
			p.aheadSum = 2*p.ahead + 4*len(p.bias)
		}
	}
}

// fillsPanel reports whether a block is dense, of the widest kind, and has all the rows.
func (p *packer) fillsPanel(b block) bool {
	return b.layout == layoutDense && b.vectors == widestPanel && b.bottom-b.top == p.depth
}

// inputsPerStep is how many rows of the matrix share one weight vector.
func (l layout) inputsPerStep() int {
	return [...]int{layoutDense: 1, layoutPaired: 2, layoutDot: active.lanes, layoutDepthwise: 1}[l]
}

// eachPart visits the part of each segment that lies within the block: count inputs, which start at
// index start of the segment and at row k of the matrix.
func (p *packer) eachPart(b block, visit func(slot, start, k, count int)) {
	top := 0
	for slot, n := range p.segments {
		if low, high := max(top, b.top), min(top+n, b.bottom); low < high {
			visit(slot, low-top, low, high-low)
		}
		top += n
	}
}

func (p *packer) steps(b block) (steps int) {
	p.eachPart(b, func(_, _, _, count int) { steps += ceilDiv(count, b.layout.inputsPerStep()) })
	return steps
}

func (p *packer) panel(b block, take func(vectors int) []float32) panel {
	f := p.finish
	packed := panel{layout: b.layout, cols: b.cols, offset: 4 * b.first, mask: b.mask(), tiles: b.tiles(), bias: take(b.vectors), fused: p.inOrder}
	if f.Bias != nil {
		for c, bias := range f.Bias[b.first:][:b.cols] {
			if b.layout == layoutPaired {
				c = b.lane(c)
			}
			packed.bias[c] = bias
		}
	}
	if f.Slope != nil {
		packed.slope = take(b.vectors)
		copy(packed.slope, f.Slope[b.first:][:b.cols])
	}
	if f.Clamp {
		packed.bounds, packed.low, packed.high = 2, f.Min, f.Max
		if math.IsInf(float64(f.Max), 1) {
			packed.bounds = 1
		}
	}

	packed.weights = take(p.steps(b) * b.vectors)
	rest, group, stepFloats := packed.weights, b.layout.inputsPerStep(), b.vectors*active.lanes
	lanes := make([]int, b.cols)
	for c := range lanes {
		lanes[c] = b.lane(c)
	}
	p.eachPart(b, func(slot, start, k, count int) {
		packed.segments = append(packed.segments, b.segment(slot, start, count))
		for i := range count {
			step := rest[i/group*stepFloats+i%group:]
			row := p.weights[(k+i)*p.cols+b.first:][:b.cols]
			if group == 1 {
				copy(step, row)
				continue
			}
			for c, w := range row {
				step[lanes[c]] = w
			}
		}
		rest = rest[ceilDiv(count, group)*stepFloats:]
	})
	packed.segments = append(packed.segments, segment{slot: -1})
	return packed
}

// lane is where a column's weights start within one step.
func (b block) lane(col int) int {
	if b.layout != layoutPaired {
		return col * b.layout.inputsPerStep()
	}
	// A tile adds up the pairs of two vectors, or of a lone vector's halves, with shuffles that take
	// two columns from each within every four lanes.
	base, distance := 0, active.lanes
	if first := b.vectors / 2 * active.lanes; col >= first {
		base, distance, col = 2*first, active.lanes/2, col-first
	}
	return base + col%4/2*distance + col/4*4 + col%2*2
}

func (b block) segment(slot, start, count int) segment {
	unroll, ragged := active.denseUnroll, 0
	switch b.layout {
	case layoutPaired:
		unroll = 2
	case layoutDot:
		unroll, ragged = 2*active.lanes, count%active.lanes
	case layoutDepthwise:
		start = b.first
	}
	return segment{
		slot: addressBytes * slot, start: 4 * start,
		bulk: 4 * (start + count - count%unroll), end: 4 * (start + count - ragged), tail: lowBits(ragged),
	}
}

func (b block) mask() int {
	ragged := b.cols % active.lanes
	if b.layout == layoutPaired && b.cols == b.vectors*active.lanes/2 || b.layout == layoutDot && b.cols != 3 {
		return 0 // These have a plain store of their own size.
	}
	return lowBits(ragged)
}

// tiles picks the tile for each count of rows left. Two middling tiles beat a tall and a short one,
// since a short tile waits on memory.
func (b block) tiles() (chosen [tallestTile + 2]routine) {
	if active.routines == nil {
		return chosen
	}
	byHeight := active.tiles[b.layout][b.vectors]
	tallest := 0
	for left := 1; left < len(chosen); left++ {
		if left <= tallestTile && byHeight[left] != 0 {
			tallest = left
		}
		chosen[left] = byHeight[tallest]
		if half := ceilDiv(left, 2); tallest < left && left <= tallestTile && half < tallest && byHeight[half] != 0 {
			chosen[left] = byHeight[half]
		}
	}
	return chosen
}
