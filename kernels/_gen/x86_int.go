package main

import (
	"math"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// low names the first bytes of an integer register.
func (x *x86) low(r Int, bytes int) reg.Register {
	whole := x.integer(r).(reg.GPPhysical)
	return map[int]reg.Register{1: whole.As8L(), 2: whole.As16(), 4: whole.As32()}[bytes]
}

func (x *x86) LoadUnsigned(from Addr, bytes int) Int {
	r := x.newInt()
	[...]func(_, _ operand.Op){1: x.asm.MOVBQZX, 2: x.asm.MOVWQZX}[bytes](x.mem(from), x.integer(r))
	return r
}

func (x *x86) StoreLow(to Addr, value Int, bytes int) {
	[...]func(_, _ operand.Op){1: x.asm.MOVB, 2: x.asm.MOVW}[bytes](x.low(value, bytes), x.mem(to))
}

func (x *x86) Xor(dst, with Int)          { x.asm.XORQ(x.integer(with), x.integer(dst)) }
func (x *x86) SetAddress(dst Int, a Addr) { x.asm.LEAQ(x.mem(a), x.integer(dst)) }

func (x *x86) LoadWidened(from Addr, e element) Vec {
	loads := [...]func(...operand.Op){x.asm.VPMOVSXBD, x.asm.VPMOVZXBD, x.asm.VPMOVSXWD, x.asm.VPMOVZXWD, x.asm.VMOVUPS, x.asm.VMOVUPS}
	return x.produce(loads[e], x.mem(from))
}

func (x *x86) BytesToWords(v Vec) Vec { return x.produce(x.asm.VPMOVZXBW, x.part(v, x.lanes/2)) }

func (x *x86) FloatToInt(v Vec, truncate bool) Vec {
	if truncate {
		return x.produce(x.asm.VCVTTPS2DQ, x.vec(v))
	}
	return x.produce(x.asm.VCVTPS2DQ, x.vec(v))
}

// PackOrder is needed because a pack works within each 16 bytes of a vector.
func (x *x86) PackOrder(e element) Vec {
	quarters, run := x.lanes/4, 1<<e.shift()
	return x.produce(x.asm.VMOVUPS, x.perLane(func(lane int) int {
		return lane/run%quarters*4 + lane/run/quarters*run + lane%run
	}))
}

func (x *x86) LoadWeights(m method, from Addr) Vec {
	if m == methodBytes {
		return x.Load(from)
	}
	return x.produce(x.asm.VPMOVSXBW, x.mem(from))
}

// The opcodes of the VNNI instructions, which add without saturating.
const (
	vpdpbusd = 0x50
	vpdpwssd = 0x52
)

// vnni spells out the form of AVX-VNNI, since Go's assembler knows only that of AVX-512.
func (x *x86) vnni(opcode uint8, sum, a, b Vec) {
	if x.lanes == 16 {
		map[uint8]func(...operand.Op){vpdpbusd: x.asm.VPDPBUSD, vpdpwssd: x.asm.VPDPWSSD}[opcode](x.vec(b), x.vec(a), x.vec(sum))
		return
	}
	second := uint32(x.use(int(b)))
	x.spellVNNI(opcode, sum, a, second, 0xc0|second&7)
}

// spellVNNI emits an instruction up to its ModRM byte. mode has that byte's bits for the second operand.
func (x *x86) spellVNNI(opcode uint8, sum, a Vec, second, mode uint32) {
	first, dst := uint32(x.use(int(a))), uint32(x.use(int(sum)))
	prefix := 0xc4 | (^dst&8<<4|^second&8<<2|0x42)<<8 | (^first&15<<3|0x05)<<16
	x.spell("LONG", operand.U32(prefix|uint32(opcode)<<24))
	x.spell("BYTE", operand.U8(mode|dst&7<<3))
}

func (x *x86) spell(directive string, value operand.Op) {
	x.asm.Instruction(&ir.Instruction{Opcode: directive, Operands: []operand.Op{value}})
}

// DotAdd never uses VPMADDUBSW, whose sums saturate.
func (x *x86) DotAdd(m method, sum, inputs, weights Vec) {
	if m == methodBytes {
		x.vnni(vpdpbusd, sum, inputs, weights)
		return
	}
	products := x.produce(x.asm.VPMADDWD, x.vec(weights), x.vec(inputs))
	x.asm.VPADDD(x.vec(products), x.vec(sum), x.vec(sum))
}

func (x *x86) LoadColumnBytes(from Addr, vectors int) (loaded []Vec) {
	for v := range vectors {
		loaded = append(loaded, x.LoadWidened(from.plus(v*x.lanes), uint8s))
	}
	return loaded
}

// ColumnDifference leaves the upper half of each lane zero, so that an input's sign there adds nothing.
func (x *x86) ColumnDifference(a, b Vec) Vec { return x.produce(x.asm.VPSUBW, x.vec(b), x.vec(a)) }

func (x *x86) MulAddColumns(sums, weights []Vec, from Addr, e element, dotInstructions bool) {
	for v, sum := range sums {
		inputs := x.LoadWidened(from.plus(v*x.lanes<<e.shift()), e)
		if dotInstructions {
			x.vnni(vpdpwssd, sum, inputs, weights[v])
		} else {
			x.DotAdd(methodWords, sum, inputs, weights[v])
		}
	}
}

// Spread puts the even and the odd lanes in the low halves of 64-bit ones, where VPMULDQ finds them.
func (x *x86) Spread(v Vec) [2]Vec { return [2]Vec{v, x.produce(x.asm.VMOVSHDUP, x.vec(v))} }

// withWide emits an instruction whose first operand has the same 64 bits throughout. Whole vectors of
// AVX-512 are not kept in the pool, where they could straddle two cache lines.
func (x *x86) withWide(plain, broadcast func(...operand.Op), bits uint64, v Vec) Vec {
	if x.lanes == 16 {
		return x.produce(broadcast, x.pooled(x.constants.offset(uint32(bits), uint32(bits>>32))), x.vec(v))
	}
	return x.produce(plain, x.perLane(func(lane int) int { return int(uint32(bits >> (lane % 2 * 32))) }), x.vec(v))
}

func (x *x86) MulHigh(a Vec, m [2]Vec, part highPart) Vec {
	nudge := uint64(1 << 30)
	if part == highDoubled {
		a, nudge = x.produce(x.asm.VPADDD, x.vec(a), x.vec(a)), 1<<31
	}
	halves := x.Spread(a)
	for i, half := range halves {
		p := x.produce(x.asm.VPMULDQ, x.vec(m[i]), x.vec(half))
		if part != highTruncated {
			p = x.withWide(x.asm.VPADDQ, x.asm.VPADDQ_BCST, nudge, p)
		}
		if part == highSigned {
			sign := x.withWide(x.asm.VANDPD, x.asm.VANDPD_BCST, 1<<31, half)
			x.asm.VPSUBQ(x.vec(sign), x.vec(p), x.vec(p))
		}
		halves[i] = p
	}
	even, odd := halves[0], halves[1]
	if x.lanes == 16 {
		x.usesEvenLanes = true
		x.asm.VMOVSHDUP(x.vec(even), evenLanes, x.vec(odd))
	} else {
		high := x.produce(x.asm.VMOVSHDUP, x.vec(even))
		x.asm.VPBLENDD(operand.U8(0x55), x.vec(high), x.vec(odd), x.vec(odd))
	}
	return odd
}

// evenLanes is a mask that the allocator leaves alone.
var evenLanes = reg.K7

// loadEvenLanes sets that mask at the start of the current routine, if it was used.
func (x *x86) loadEvenLanes() {
	if x.usesEvenLanes {
		f := x.function()
		body := f.Nodes
		f.Nodes, x.usesEvenLanes = nil, false
		x.asm.KMOVW(x.pooled(x.constants.offset(0x5555)), evenLanes)
		f.Nodes = append(f.Nodes, body...)
	}
}

func (x *x86) ScaleInDouble(a Vec, scales Addr) Vec {
	half, halves := x.lanes/2, [2]Vec{a, x.newVec()}
	if x.lanes == 8 {
		x.asm.VEXTRACTF128(operand.U8(1), x.vec(a), x.part(halves[1], half))
	} else {
		x.asm.VEXTRACTF32X8(operand.U8(1), x.vec(a), x.part(halves[1], half))
	}
	for i, v := range halves {
		y := x.produce(x.asm.VCVTDQ2PD, x.part(v, half))
		x.asm.VMULPD(x.mem(scales.plus(8*half*i)), x.vec(y), x.vec(y))
		// Adding a whole half would carry the float just below it up to 1.
		nudge := x.withWide(x.asm.VANDPD, x.asm.VANDPD_BCST, 1<<63, y)
		nudge = x.withWide(x.asm.VORPD, x.asm.VORPD_BCST, math.Float64bits(math.Nextafter(0.5, 0)), nudge)
		x.asm.VADDPD(x.vec(nudge), x.vec(y), x.vec(y))
		if x.lanes == 8 {
			x.asm.VCVTTPD2DQY(x.vec(y), x.part(y, half))
		} else {
			x.asm.VCVTTPD2DQ(x.vec(y), x.part(y, half))
		}
		halves[i] = y
	}
	if x.lanes == 8 {
		x.asm.VINSERTF128(operand.U8(1), x.part(halves[1], half), x.vec(halves[0]), x.vec(halves[0]))
	} else {
		x.asm.VINSERTF32X8(operand.U8(1), x.part(halves[1], half), x.vec(halves[0]), x.vec(halves[0]))
	}
	return halves[0]
}
