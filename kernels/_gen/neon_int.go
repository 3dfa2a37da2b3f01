package main

import "fmt"

// resizing is an instruction whose result has another arrangement than its operands.
func resizing(bits uint32, mnemonic, to, from string, operands int) encoding {
	syntax := fmt.Sprintf("%s v%%[1]d.%s, v%%[2]d.%s", mnemonic, to, from)
	if operands == 2 {
		syntax += ", v%[3]d." + from
	}
	return encoding{bits, syntax}
}

// Where an instruction comes in twos, the first takes the lower half of a vector and the second the upper.
var (
	narrowings = map[operation][2]encoding{
		packTo16: {resizing(0x0e614800, "sqxtn", "4h", "4s", 1), resizing(0x4e614800, "sqxtn2", "8h", "4s", 1)},
		packTo8:  {resizing(0x0e214800, "sqxtn", "8b", "8h", 1), resizing(0x4e214800, "sqxtn2", "16b", "8h", 1)},
	}
	widenings = map[element]encoding{
		int8s: resizing(0x0f08a400, "sxtl", "8h", "8b", 1), uint8s: resizing(0x2f08a400, "uxtl", "8h", "8b", 1),
		int16s: resizing(0x0f10a400, "sxtl", "4s", "4h", 1), uint16s: resizing(0x2f10a400, "uxtl", "4s", "4h", 1),
	}
	smlal    = [2]encoding{resizing(0x0e608000, "smlal", "4s", "4h", 2), resizing(0x4e608000, "smlal2", "4s", "8h", 2)}
	sdot     = resizing(0x4e809400, "sdot", "4s", "16b", 2)
	usubl    = resizing(0x2e202000, "usubl", "8h", "8b", 2)
	sshl     = threeOf(0x4ea04400, "sshl", "4s")
	sqdmulh  = threeOf(0x4ea0b400, "sqdmulh", "4s")
	sqrdmulh = threeOf(0x6ea0b400, "sqrdmulh", "4s")
	addSign  = encoding{0x4f211400, "ssra v%[1]d.4s, v%[2]d.4s, #31"}
	neg      = twoOf(0x6ea0b800, "neg")
	fmaxnm   = threeOf(0x4e20c400, "fmaxnm", "4s")
	fcvtns   = twoOf(0x4e21a800, "fcvtns")
	fcvtzs   = twoOf(0x4ea1b800, "fcvtzs")

	widenTo64    = [2]encoding{resizing(0x0f20a400, "sxtl", "2d", "2s", 1), resizing(0x4f20a400, "sxtl2", "2d", "4s", 1)}
	scvtfDouble  = resizing(0x4e61d800, "scvtf", "2d", "2d", 1)
	fmulDouble   = threeOf(0x6e60dc00, "fmul", "2d")
	fcvtasDouble = resizing(0x4e61c800, "fcvtas", "2d", "2d", 1)
)

func sdotLane(lane int) encoding {
	return encoding{
		0x4f80e000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11,
		fmt.Sprintf("sdot v%%[1]d.4s, v%%[2]d.16b, v%%[3]d.4b[%d]", lane),
	}
}

// smlalLane multiplies the lower half of a vector by an even 16-bit lane, or the upper by an odd one.
func smlalLane(lane int) encoding {
	syntax := [2]string{"smlal v%%[1]d.4s, v%%[2]d.4h, v%%[3]d.h[%d]", "smlal2 v%%[1]d.4s, v%%[2]d.8h, v%%[3]d.h[%d]"}[lane&1]
	return encoding{0x0f402000 | uint32(lane&1)<<30 | uint32(lane&3)<<20 | uint32(lane>>2)<<11, fmt.Sprintf(syntax, lane)}
}

func (n *neon) LoadUnsigned(from Addr, bytes int) Int {
	r := n.newInt()
	n.emit("%s %s, %s", [...]string{1: "MOVBU", 2: "MOVHU"}[bytes], n.mem(from), n.integer(r))
	return r
}

func (n *neon) StoreLow(to Addr, value Int, bytes int) {
	n.emit("%s %s, %s", [...]string{1: "MOVB", 2: "MOVH"}[bytes], n.integer(value), n.mem(to))
}

func (n *neon) Xor(dst, with Int)          { n.emit("EOR %s, %s", n.integer(with), n.integer(dst)) }
func (n *neon) SetAddress(dst Int, a Addr) { n.emit("MOVD %s, %s", n.pointer(a), n.integer(dst)) }
func (n *neon) LoadInto(v Vec, from Addr)  { n.emit("FMOVQ %s, F%d", n.mem(from), n.vec(v)) }

func (n *neon) LoadWidened(from Addr, e element) Vec {
	v := n.LoadParts(1<<e.shift(), from)
	for ; e < int32s; e += 2 {
		v = n.produce(widenings[e], v, 0)
	}
	return v
}

func (n *neon) OffsetFloats() func(from Addr) Vec {
	const twoTo23, upperBytesKept = 0x4b000000, 0xffffff00
	pattern := n.pooled(func(lane int) int { return upperBytesKept | lane })
	return func(from Addr) Vec { return n.Permute(n.Bits(twoTo23), n.LoadParts(1, from), pattern) }
}

func (n *neon) BytesToWords(v Vec) Vec { return n.produce(widenings[uint8s], v, 0) }
func (n *neon) PackOrder(element) Vec  { return 0 }

func (n *neon) FloatToInt(v Vec, truncate bool) Vec {
	const minInteger = 0xcf000000
	v = n.produce(fmaxnm, v, n.Bits(minInteger))
	if truncate {
		return n.produce(fcvtzs, v, 0)
	}
	return n.produce(fcvtns, v, 0)
}

func (n *neon) LoadWeights(m method, from Addr) Vec {
	if m == methodBytes {
		return n.Load(from)
	}
	return n.produce(widenings[int8s], n.LoadParts(2, from), 0)
}

// DotAdd pairs words that are half a vector apart, where x86 pairs neighbours.
func (n *neon) DotAdd(m method, sum, inputs, weights Vec) {
	if m == methodBytes {
		n.encode(sdot, sum, weights, inputs)
		return
	}
	for _, half := range smlal {
		n.encode(half, sum, weights, inputs)
	}
}

func (n *neon) DotAddLane(m method, sum, inputs, weights Vec, lane int) {
	switch m {
	case methodBytes:
		n.encode(sdotLane(lane), sum, weights, inputs)
	case methodWords:
		n.encode(smlalLane(2*lane), sum, weights, inputs)
		n.encode(smlalLane(2*lane+1), sum, weights, inputs)
	case methodFloats:
		n.MulAddLane(sum, weights, inputs, lane)
	}
}

// LoadColumnBytes holds the columns of two vectors in one register.
func (n *neon) LoadColumnBytes(from Addr, vectors int) (loaded []Vec) {
	for v := 0; v < vectors; v += 2 {
		loaded = append(loaded, n.LoadParts(min(2, vectors-v), from.plus(4*v)))
	}
	return loaded
}

func (n *neon) ColumnDifference(a, b Vec) Vec { return n.produce(usubl, a, b) }

func (n *neon) MulAddColumns(sums, weights []Vec, from Addr, e element, _ bool) {
	for i, w := range weights {
		pair := sums[2*i : min(2*i+2, len(sums))]
		inputs := n.LoadParts(len(pair)<<e.shift(), from.plus(8*i<<e.shift()))
		if e < int16s {
			inputs = n.produce(widenings[e], inputs, 0)
		}
		for half, sum := range pair {
			n.encode(smlal[half], sum, w, inputs)
		}
	}
}

func (n *neon) Spread(m Vec) [2]Vec { return [2]Vec{m} }

func (n *neon) MulHigh(a Vec, m [2]Vec, part highPart) Vec {
	if part == highTruncated {
		return n.Shift(n.produce(sqdmulh, a, m[0]), -1)
	}
	doubled := n.produce(sqrdmulh, a, m[0])
	if part == highDoubled {
		return doubled
	}
	if part == highSigned {
		n.encode(addSign, doubled, a, 0)
	}
	return n.Shift(doubled, -1)
}

func (n *neon) ScaleInDouble(a Vec, scales Addr) Vec {
	var halves [2]Vec
	for i, widen := range widenTo64 {
		y := n.produce(scvtfDouble, n.produce(widen, a, 0), 0)
		halves[i] = n.produce(fcvtasDouble, n.produce(fmulDouble, y, n.Load(scales.plus(16*i))), 0)
	}
	return n.produce(neonOperations[evens], halves[0], halves[1])
}
