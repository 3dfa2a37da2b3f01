package kernels

import (
	"encoding/binary"
	"math/bits"
	"runtime"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// method says in which form a dense tile takes its inputs. Each lane of sums takes four bytes of them at once.
type method int

const (
	methodBytes  method = iota // with dot-product instructions
	methodWords                // of 16 bits, which the weights are widened to
	methodFloats               // likewise
)

// group is how many inputs a lane takes at once.
func (m method) group() int { return 4 >> m }

// byteMethod is the method for inputs of 8 bits.
func byteMethod() method {
	if active.dot {
		return methodBytes
	}
	return methodWords
}

// onARM marks where its instructions differ: they multiply signed bytes by signed bytes, where x86 wants
// unsigned inputs, and take a lane's two words from the two halves of a vector.
const onARM = runtime.GOARCH == "arm64"

// partInputs is the most 16-bit inputs whose products with bytes cannot overflow 32 bits, in whole vectors.
const partInputs = 480

// A tile of words spends a twelfth of its time widening weights. Many rows of a large matrix
// share one copy of each panel instead, if that stays in the cache.
const minWidenedRows, minWidenedWeights, maxWidenedBytes = 36, 64 << 10, 128 << 10

func (p *intPacker) packDense() *IntMatrix {
	m, how := p.m, byteMethod()
	switch {
	case p.KeepFloat:
		how = methodFloats
	case p.Input.Size() == 2:
		how = methodWords
	}
	totals := p.columnTotals()
	bias, zeros := p.planSums(p.planInputs(how), totals), p.unsignedZeros()
	partDepth := p.depth
	if m.format == sumsParts {
		partDepth, m.parts = partInputs, ceilDiv(p.depth, partInputs)
	}

	var sizes []int
	var fills []func(dst []byte)
	// A panel of width 1 runs its lanes along the input.
	add := func(panel intPanel, top, bottom, width int, fill func(dst []byte)) {
		step := how.group() * active.denseUnroll
		if width == 1 {
			step = how.group() * active.lanes
			for left := range panel.tiles {
				panel.tiles[left] = active.intDot[how]
			}
		}
		inputs := roundUp(bottom-top, step)
		panel.start, panel.end = top<<how, (top+inputs)<<how
		if tile := active.widenedTile[width/active.lanes]; tile != 0 && how == methodWords && p.depth*p.Cols >= minWidenedWeights && 2*inputs*width <= maxWidenedBytes {
			panel.widenedTile, m.widenedBytes = tile, max(m.widenedBytes, 2*inputs*width)
		}
		m.panels, sizes, fills = append(m.panels, panel), append(sizes, inputs*width), append(fills, fill)
		p.widths = append(p.widths, width)
	}
	for top := 0; top < p.depth; top += partDepth {
		bottom, firstSum := min(top+partDepth, p.depth), top/partDepth*len(bias)
		columns := func(first, width int, chosen [tallestTile + 1]routine) {
			add(intPanel{bias: bias[first:], zeros: zeros[first:], first: first, offset: 4 * (firstSum + first), tiles: chosen}, top, bottom, width,
				func(dst []byte) { p.interleave(dst, how, top, bottom, first, width) })
		}
		dense := p.Cols - p.loneColumns(how, bottom-top)
		// Whatever lies in a row that is not asked for could be a denormal float, which is slow.
		eachPanel(&active.intTiles[how], dense, how != methodFloats, columns)
		for c := dense; c < p.Cols; c++ {
			columns(c, 1, [tallestTile + 1]routine{})
		}
	}

	sums := max(m.parts, 1) * len(bias)
	if m.rowScaled {
		m.columns.multipliers = columnList[int32](p.Cols)
		for c, total := range totals {
			m.columns.multipliers[c] = int32(total)
		}
	}
	if how != methodFloats && p.hasWeightZeros() { // A column of ones gives the sum of each row's inputs.
		add(intPanel{bias: []int32{0}, offset: roundUp(4*sums, cacheLine) + int(unsafe.Offsetof(rowTerms{}.sum))}, 0, p.depth, 1,
			func(dst []byte) { copyStrided(dst, 1, []byte{1}, 0, p.depth, 0) })
		m.weightZeros.multipliers = columnList[int32](sums)
		copy(m.weightZeros.multipliers, p.zeros)
	}
	p.allocate(sizes)
	for i, fill := range fills {
		fill(m.panels[i].weights)
	}
	return p.complete(sums)
}

// loneColumns counts the last columns that are quicker one by one than as a mostly empty vector.
func (p *intPacker) loneColumns(how method, depth int) int {
	const stepsToAddLanes = 12
	ragged, steps := p.Cols%active.lanes, ceilDiv(depth, how.group())
	if how == methodFloats || ragged*(2*ceilDiv(steps, active.lanes)+stepsToAddLanes) > steps {
		return 0
	}
	return ragged
}

// interleave packs the weights of inputs top to bottom, for width columns from first: each step has
// a group of inputs for every column.
func (p *intPacker) interleave(dst []byte, how method, top, bottom, first, width int) {
	src, cols, group, flip := p.Weights[top*p.inputStep+first*p.columnStep:], min(width, p.Cols-first), how.group(), p.toSigned
	if how == methodFloats {
		flip ^= 0x80
	}
	place := func(col, member int) int { return col*group + member }
	if onARM && how == methodWords && width > 1 {
		place = func(col, member int) int { return col/4*8 + member*4 + col%4 }
	}
	k := 0
	if how == methodBytes {
		k = p.interleaveFours(dst, src, bottom-top, cols, width)
	}
	// A few steps at a time keep both sides in cache, whichever way the source lies.
	const stretch = 128
	for ; k < bottom-top; k += stretch {
		count := min(stretch, bottom-top-k)
		for c := range cols {
			for member := range min(group, count) {
				copyStrided(dst[k*width+place(c, member):], group*width,
					src[(k+member)*p.inputStep+c*p.columnStep:], group*p.inputStep, ceilDiv(count-member, group), flip)
			}
		}
	}
}

// interleaveFours is the quick way for whole groups of four. It returns how many inputs it has packed.
func (p *intPacker) interleaveFours(dst, src []byte, depth, cols, width int) (packed int) {
	flips, packed := 0x01010101*uint32(p.toSigned), depth&^3
	if p.Transposed {
		for c := range cols {
			for k, column := 0, src[c*p.columnStep:]; k < packed; k += 4 {
				binary.LittleEndian.PutUint32(dst[k*width+4*c:], binary.LittleEndian.Uint32(column[k:])^flips)
			}
		}
		return packed
	}
	for k := 0; k < packed; k += 4 {
		row := func(member int) []byte { return src[(k+member)*p.inputStep:][:cols] }
		a, b, c, d, step := row(0), row(1), row(2), row(3), memory.As[uint32](dst[k*width:])[:cols]
		for i := range step {
			step[i] = (uint32(a[i]) | uint32(b[i])<<8 | uint32(c[i])<<16 | uint32(d[i])<<24) ^ flips
		}
	}
	return packed
}

// planInputs says how rows are gathered, and returns the zero point that tiles then see.
func (p *intPacker) planInputs(how method) (zero int32) {
	m, size, width := p.m, p.Input.Size(), 4*active.lanes
	signed := size == 2 || how == methodBytes && onARM
	m.gather, m.gathering.padding = active.gatherRows, -1
	growth := 1
	switch {
	case p.Input == Float32:
		if 4*p.depth%width != 0 {
			m.gathering.padding = 4 * p.depth / width * width
		}
	case p.Input == Uint16:
		m.gathering.flip, zero = 0x80008000, p.InputZero-1<<15
	case p.Input == Int8 && !signed:
		m.gathering.flip, zero = 0x80808080, p.InputZero+1<<7
	case p.Input == Uint8 && signed:
		m.gathering.flip, zero = 0x80808080, p.InputZero-1<<7
	default:
		zero = p.InputZero
	}
	if size == 1 && how == methodWords {
		m.gather, growth = active.gatherWords, 2
	}
	if m.rowScaled {
		to := target{element: Uint8, high: 255}
		if how == methodWords {
			to.element = Int16
		} else if signed {
			to = target{element: Int8, low: -128, high: 127}
		}
		m.quantize, m.quantized, m.minInput = active.quantizeRows[how], to.saturation(), to.low
		if len(p.segments) == 1 && m.gathering.padding < 0 {
			m.gather = 0
		}
	}
	m.inputStride, m.gathering.moves = roundUp(p.depth*size*growth, width), planMoves(p.segments, size, growth)
	return zero
}

// longMove is in vectors. A move is made for every row in turn, and long rows would push each other out of L1 between short ones.
const longMove = 8

// planMoves covers each segment with long moves, and then with those of one size, of which the last may overlap the one before.
// Each byte becomes growth bytes.
func planMoves(segments []int, elementSize, growth int) (moves []move) {
	to := 0
	for slot, n := range segments {
		bytes := n * elementSize
		size := min(1<<(bits.Len(uint(bytes))-1), 4*active.lanes/growth)
		if size == 2 && growth > 1 { // No routine widens two bytes.
			size = 1
		}
		from := 0
		for long := longMove * 4 * active.lanes / growth; from+long <= bytes; from += long {
			moves = append(moves, move{long, addressBytes * slot, from, growth * (to + from)})
		}
		for ; from < bytes; from += size {
			start := min(from, bytes-size)
			moves = append(moves, move{size, addressBytes * slot, start, growth * (to + start)})
		}
		to += bytes
	}
	slices.SortStableFunc(moves, func(a, b move) int { return b.size - a.size })
	return append(moves, move{})
}
