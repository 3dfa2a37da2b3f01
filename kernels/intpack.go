package kernels

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
)

// PackIntMatrix is PackMatrix for 8-bit weights. Segments count elements. It keeps none of p's slices.
func PackIntMatrix(p IntProduct, segments []int) *IntMatrix {
	depth := 0
	for _, n := range segments {
		depth += n
	}
	packer := newIntPacker(p, segments, depth, false)
	if active.routines == nil || p.Input.Size() == 2 && packer.hasWeightZeros() {
		return packer.packTwin()
	}
	return packer.packDense()
}

// PackIntDepthwise is PackDepthwise for 8-bit weights, where K is taps. Float32 inputs stay floats.
func PackIntDepthwise(p IntProduct, taps int) *IntMatrix {
	packer := newIntPacker(p, slices.Repeat([]int{p.Cols}, taps), taps, true)
	switch {
	case active.routines == nil, p.Input == Uint16, p.Input == Int16 && taps > 256: // More could overflow.
		return packer.packTwin()
	case p.Cols >= active.lanes:
		return packer.packDepthwise()
	case packer.KeepFloat: // The zeros of a diagonal would carry a NaN to other columns.
		return packer.packTwin()
	}
	return PackIntMatrix(packer.diagonal(), packer.segments)
}

type intPacker struct {
	IntProduct
	segments  []int
	depth     int
	depthwise bool
	// inputStep and columnStep are the strides of Weights, and toSigned flips them to int8.
	inputStep, columnStep int
	toSigned              byte
	// zeros has the zero point of each column's int8 weights.
	zeros []int32
	// widths has the columns of each panel.
	widths []int
	m      *IntMatrix
}

func newIntPacker(product IntProduct, segments []int, depth int, depthwise bool) *intPacker {
	p := &intPacker{
		IntProduct: product, segments: segments, depth: depth, depthwise: depthwise,
		inputStep: product.Cols, columnStep: 1, toSigned: byte(product.WeightType) << 7, m: &IntMatrix{addresses: len(segments)},
	}
	if p.Cols < 1 || len(segments) == 0 || slices.Min(segments) < 1 || len(p.Weights) < depth*p.Cols {
		panic(fmt.Sprintf("kernels: %d weights do not make a matrix of segments %v and %d columns", len(p.Weights), segments, p.Cols))
	}
	if p.WeightType.Size() != 1 || p.Input == Int32 || p.Input == Float32 && p.Result.Type != Float32 {
		panic("kernels: no integer product has these types")
	}
	if p.Transposed {
		p.inputStep, p.columnStep = 1, depth
	}
	p.KeepFloat = p.Input == Float32 && (p.KeepFloat || depthwise)
	p.m.rowScaled = p.Input == Float32 && !p.KeepFloat
	p.Bias, p.zeros = make([]int64, p.Cols), make([]int32, p.Cols)
	if p.KeepFloat {
		p.m.format = sumsFloat32
	} else {
		copy(p.Bias, product.Bias)
	}
	for c := range p.zeros {
		p.zeros[c] = perColumn(p.WeightZeros, c) - int32(p.toSigned)
	}
	return p
}

func (p *intPacker) hasWeightZeros() bool {
	return slices.ContainsFunc(p.zeros, func(zero int32) bool { return zero != 0 })
}

// diagonal restates a depthwise product as a dense one, which suits columns that fill no vector.
func (p *intPacker) diagonal() IntProduct {
	dense := p.IntProduct
	dense.Weights, dense.Transposed = nil, true
	for c := range p.Cols {
		column := slices.Repeat([]byte{byte(perColumn(p.WeightZeros, c))}, p.depth*p.Cols)
		copyStrided(column[c:], p.Cols, p.Weights[c*p.columnStep:], p.inputStep, p.depth, 0)
		dense.Weights = append(dense.Weights, column...)
	}
	return dense
}

func copyStrided(dst []byte, dstStep int, src []byte, srcStep, count int, flip byte) {
	for i := range count {
		dst[i*dstStep] = src[i*srcStep] ^ flip
	}
}

func (p *intPacker) packTwin() *IntMatrix {
	m, weights := p.m, make([]byte, p.depth*p.Cols)
	for c := range p.Cols {
		column, step := weights[c*p.depth:], 1
		if p.depthwise {
			column, step = weights[c:], p.Cols
		}
		copyStrided(column, step, p.Weights[c*p.columnStep:], p.inputStep, p.depth, p.toSigned)
	}
	m.twin = &intTwin{p.Input, p.InputZero, slices.Clone(p.segments), p.depthwise, p.KeepFloat, memory.As[int8](weights), p.zeros, p.depth}
	if !p.KeepFloat {
		m.format, m.bias = sumsInt64, p.Bias
	}
	m.bytes, m.blockRows = len(weights), 1
	m.inputStride, m.sumStride = roundUp(4*max(p.depth, p.Cols), cacheLine), roundUp(8*p.Cols, cacheLine)+cacheLine
	m.prepare(&p.IntProduct, p.bound)
	return m
}

// columnTotals returns each column's sum of weights less their zero point.
func (p *intPacker) columnTotals() []int64 {
	totals, toUnsigned := make([]int64, p.Cols), p.toSigned^0x80
	if p.KeepFloat {
		return totals
	}
	for c, zero := range p.zeros {
		totals[c] = -int64(p.depth) * int64(zero+128)
	}
	if p.Transposed {
		for c := range totals {
			var total int64
			for _, w := range p.Weights[c*p.depth:][:p.depth] {
				total += int64(w ^ toUnsigned)
			}
			totals[c] += total
		}
		return totals
	}
	for k := range p.depth {
		for c, w := range p.Weights[k*p.Cols:][:len(totals)] {
			totals[c] += int64(w ^ toUnsigned)
		}
	}
	return totals
}

// bound returns how far from zero a column's sum can be, for integer inputs.
func (p *intPacker) bound(col int) int64 {
	var magnitude int64
	for k := range p.depth {
		weight := int64(int8(p.Weights[k*p.inputStep+col*p.columnStep]^p.toSigned)) - int64(p.zeros[col])
		magnitude += max(weight, -weight)
	}
	low, high := p.Input.limits()
	reach := max(int64(high)-int64(p.InputZero), int64(p.InputZero)-int64(low))
	return reach*magnitude + min(max(p.Bias[col], -p.Bias[col]), 1<<32)
}

func (p *intPacker) needs64Bits() bool {
	for c := 0; c < p.Cols && p.Input.Size() == 2; c++ {
		if p.bound(c) > math.MaxInt32 {
			return true
		}
	}
	return false
}

// planSums folds the zero point of the inputs that tiles see into the bias. It returns the bias from
// which tiles start, which is nothing if the sums must be made in parts.
func (p *intPacker) planSums(inputZero int32, totals []int64) (start []int32) {
	start, bias := columnList[int32](p.Cols), slices.Clone(p.Bias)
	for c, total := range totals {
		bias[c] -= int64(inputZero) * total
	}
	if p.needs64Bits() {
		p.m.format, p.m.bias, p.m.parts, p.m.partCols = sumsParts, bias, 1, len(start)
		return start
	}
	for c := range bias {
		start[c] = int32(bias[c])
	}
	return start
}

// eachPanel cuts whole vectors of columns into the widest panels that have tiles. A tall tile that
// overruns makes rows that are not asked for, in the scratch.
func eachPanel(tiles *intTiles, cols int, overruns bool, visit func(first, width int, chosen [tallestTile + 1]routine)) {
	for first := 0; first < cols; {
		vectors := min(ceilDiv(cols-first, active.lanes), widestPanel)
		for tiles[vectors][1] == 0 {
			vectors--
		}
		var chosen [tallestTile + 1]routine
		for left := 1; left <= tallestTile; left++ {
			chosen[left] = cmp.Or(tiles[vectors][left], chosen[left-1])
			if overruns {
				chosen[left] = cmp.Or(cmp.Or(tiles[vectors][left:]...), chosen[left])
			}
		}
		visit(first, vectors*active.lanes, chosen)
		first += vectors * active.lanes
	}
}

// unsignedZeros returns the zero points of weights that are stored as uint8, for whole vectors of columns.
func (p *intPacker) unsignedZeros() []byte {
	zeros := make([]byte, roundUp(p.Cols, active.lanes))
	for c, zero := range p.zeros {
		zeros[c] = byte(zero + 128)
	}
	return zeros
}

// allocate makes room for each panel's weights, in one piece and in the order of use.
func (p *intPacker) allocate(sizes []int) {
	total := 0
	for _, size := range sizes {
		total += roundUp(size, cacheLine)
	}
	store := alignedBytes(make([]byte, total+cacheLine))
	for i, size := range sizes {
		p.m.panels[i].weights, store = store[:size], store[roundUp(size, cacheLine):]
		p.m.bytes += size
	}
}

func (p *intPacker) packDepthwise() *IntMatrix {
	m, tiles := p.m, &active.intDepthwise[p.Input]
	if active.dot && active.dotDepthwise[p.Input][1][1] != 0 {
		tiles = &active.dotDepthwise[p.Input]
	}
	bias, zeros := p.planSums(p.InputZero, p.columnTotals()), p.unsignedZeros()
	var sizes []int
	add := func(first, width int, chosen [tallestTile + 1]routine) {
		first = min(first, p.Cols-width) // A ragged end overlaps the panel before it.
		m.panels = append(m.panels, intPanel{bias: bias[first:], zeros: zeros[first:], start: first * p.Input.Size(), first: first, offset: 4 * first, tiles: chosen})
		sizes, p.widths = append(sizes, p.depth*width), append(p.widths, width)
	}
	whole := p.Cols / active.lanes * active.lanes
	eachPanel(tiles, whole, false, add)
	eachPanel(tiles, p.Cols-whole, false, func(_, width int, chosen [tallestTile + 1]routine) { add(whole, width, chosen) })
	p.allocate(sizes)
	for i, panel := range m.panels {
		first, width := panel.first, p.widths[i]
		for tap := range p.depth {
			copyStrided(panel.weights[tap*width:], 1, p.Weights[tap*p.inputStep+first*p.columnStep:], p.columnStep, width, p.toSigned^0x80)
		}
	}
	return p.complete(len(bias))
}

// complete sizes the scratch for so many sums in a row.
func (p *intPacker) complete(sums int) *IntMatrix {
	// Every tile's height divides blockStep. A block should stay in L1, unless the weights would
	// then come from beyond L2 for every few rows.
	const blockStep, maxBlockRows, nearBytes, farBytes = 24, 96, 24 << 10, 384 << 10
	m, budget := p.m, nearBytes
	if m.bytes > cacheBytes/2 || m.widenedBytes > 0 {
		budget = farBytes
	}
	m.sumStride = roundUp(4*sums, cacheLine) + cacheLine
	m.blockRows = min(max(budget/(m.inputStride+m.sumStride)/blockStep, 1)*blockStep, maxBlockRows)
	m.prepare(&p.IntProduct, p.bound)
	m.oneRow, m.overhangs = p.planOneRow(), !p.depthwise && p.Cols%active.lanes != 0
	m.skippable = p.skipsZeros()
	return m
}
