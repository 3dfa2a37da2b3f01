package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type avx512 struct{ x86 }

func newAVX512(t *tier) machine { return &avx512{x86{asm: build.NewContext(), lanes: t.lanes}} }

func (x *avx512) newMask() Mask { return Mask(x.fresh(masks)) }

// mask skips K0, which cannot predicate an instruction.
func (x *avx512) mask(m Mask) reg.Register {
	return reg.Opmask.Lookup(reg.Index(x.use(int(m))+1), reg.S64)
}

func (x *avx512) loadMask(from operand.Mem) Mask {
	m := x.newMask()
	x.asm.KMOVW(from, x.mask(m))
	return m
}

func (x *avx512) LoadMask(from Addr) Mask { return x.loadMask(x.mem(from)) }

func (x *avx512) LoadMasked(from Addr, mask Mask) Vec {
	v := x.newVec()
	x.asm.VMOVUPS_Z(x.mem(from), x.mask(mask), x.vec(v))
	return v
}

func (x *avx512) StoreMasked(to Addr, v Vec, mask Mask) {
	x.asm.VMOVUPS(x.vec(v), x.mask(mask), x.mem(to))
}

func (x *avx512) SelectMasked(mask Mask, set, clear Vec) Vec {
	return x.produce(x.asm.VBLENDMPS, x.vec(set), x.vec(clear), x.mask(mask))
}

func (x *avx512) choose(test operand.U8, dst, a, b, yes, no Vec) {
	m := x.newMask()
	x.asm.VCMPPS(test, x.vec(b), x.vec(a), x.mask(m))
	x.asm.VBLENDMPS(x.vec(yes), x.vec(no), x.mask(m), x.vec(dst))
}

func (x *avx512) Compute(op operation, dst, a, b Vec) { x.compute(op, dst, a, b, x.choose) }
func (x *avx512) SelectLess(dst, a, b, yes, no Vec)   { x.choose(compareLess, dst, a, b, yes, no) }

func (x *avx512) SplatPair(from Addr) Vec { return x.produce(x.asm.VBROADCASTSD, x.mem(from)) }

func (x *avx512) SplatEven(from Addr) Vec {
	even, v := x.loadMask(x.pooled(x.constants.offset(0x5555))), x.newVec()
	x.asm.VBROADCASTSS_Z(x.mem(from), x.mask(even), x.vec(v))
	return v
}

func (x *avx512) DotAddStreamed(sum, inputs Vec, weights Addr) {
	x.Prefetch(weights.plus(prefetchAhead))
	x.asm.VPDPBUSD(x.mem(weights), x.vec(inputs), x.vec(sum))
}

// pick takes lanes from the 32 of a followed by b.
func (x *avx512) pick(a, b Vec, source func(lane int) int) Vec {
	v := x.produce(x.asm.VMOVUPS, x.perLane(source))
	x.asm.VPERMI2PS(x.vec(b), x.vec(a), x.vec(v))
	return v
}

func (x *avx512) Zip(a, b Vec, grain int) (low, high Vec) {
	source := func(lane int) int { return lane/grain%2*x.lanes + lane/(2*grain)*grain + lane%grain }
	return x.pick(a, b, source), x.pick(a, b, func(lane int) int { return source(lane + x.lanes) })
}

func (x *avx512) Unzip(low, high Vec) (a, b Vec) {
	return x.pick(low, high, func(lane int) int { return 2 * lane }),
		x.pick(low, high, func(lane int) int { return 2*lane + 1 })
}

func (x *avx512) Permute(into, v, pattern Vec) Vec {
	if into == 0 {
		return x.produce(x.asm.VPERMPS, x.vec(v), x.vec(pattern))
	}
	m := x.newMask()
	x.asm.VPMOVD2M(x.vec(pattern), x.mask(m))
	x.asm.VPERMPS(x.vec(v), x.vec(pattern), x.mask(m), x.vec(into))
	return into
}

func (x *avx512) Gather(base Int, offsets Addr) Vec {
	index, v, all := x.Load(offsets), x.Bits(0), x.loadMask(x.pooled(x.constants.offset(0xffff)))
	x.asm.VGATHERDPS(operand.Mem{Base: x.integer(base), Index: x.vec(index), Scale: 1}, x.mask(all), x.vec(v))
	return v
}
