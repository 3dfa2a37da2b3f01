package main

import "github.com/mmcloughlin/avo/operand"

// skippingCols matches the constant of that name in the kernels package, whose intnonzero.go explains the method.
const skippingCols = 64

// zeroSkipper is a machine on which it pays to interleave the weights of the inputs that are not zero.
// NEON would take longer for that than for all the products, and has no unsigned inputs.
type zeroSkipper interface {
	// KeepNonzero takes the first eight bytes of v, and their places as 16-bit values. It stores those that are not zero,
	// followed by anything, and returns their count. orders is the kernels package's nonzeroOrders.
	KeepNonzero(v, firstPlace Vec, orders Int, values, places Addr) Int
	// InterleaveBytes returns four vectors, in which each lane has a byte from every row. It takes the rows' bytes in
	// turn within each 16 of them.
	InterleaveBytes(rows [4]Addr, each func(vector int, v Vec))
}

// listNonzero ends the lists with four inputs of zero, since they are read in fours.
func (r *oneRow) listNonzero(s zeroSkipper) {
	flip, place, step := r.Splat(field(r.plan, "oneRowPlan_flip")), r.zero(), r.Bits(8*0x00080008)
	values, places, count := r.integer(r.arg("oneRowJob_values")), r.integer(r.arg("oneRowJob_places")), r.integer(0)
	orders := r.integer(field(r.integer(field(r.plan, "oneRowPlan_skipping")), "skipping_orders"))
	nextValue, nextPlace := indexed(values, count), Addr{base: places, index: count, shift: 1}
	r.eachEight(func(inputs Addr) {
		r.Increase(count, s.KeepNonzero(r.op(xor, r.LoadParts(2, inputs), flip), place, orders, nextValue, nextPlace))
		r.Compute(intAdd, place, place, step)
	})
	zero := r.zero()
	r.StoreParts(zero, 1, nextValue)
	r.StoreParts(zero, 2, nextPlace)
	r.StoreInt(r.arg("oneRowJob_count"), count)
}

func (r *oneRow) nonzero(s zeroSkipper, sums []Vec) {
	skipping, weights := r.integer(field(r.plan, "oneRowPlan_skipping")), r.integer(field(r.panel, "intPanel_first"))
	r.Multiply(weights, field(skipping, "skipping_depth"))
	r.Increase(weights, field(skipping, "skipping_weights"))
	values, places, i := r.integer(r.arg("oneRowJob_values")), r.integer(r.arg("oneRowJob_places")), r.integer(0)
	r.repeat(i, less, r.integer(r.arg("oneRowJob_count")), func() {
		var rows [4]Addr
		for j := range rows {
			rows[j] = Addr{base: weights, index: r.LoadUnsigned(Addr{base: places, index: i, shift: 1, offset: 2 * j}, 2), shift: 3}
		}
		x := r.Splat(indexed(values, i))
		for first := 0; first < len(sums); first += 4 {
			s.InterleaveBytes(rows, func(v int, w Vec) { r.DotAdd(methodBytes, sums[first+v], x, w) })
			for j := range rows {
				rows[j] = rows[j].plus(r.width())
			}
		}
		r.Increase(i, 4)
	})
}

func (x *x86) KeepNonzero(v, firstPlace Vec, orders Int, values, places Addr) Int {
	zero, order, mask := x.Bits(0), x.newVec(), x.newInt()
	x.asm.VPCMPEQB(x.part(zero, 4), x.part(v, 4), x.part(zero, 4))
	x.asm.VPMOVMSKB(x.part(zero, 4), x.low(mask, 4))
	x.asm.NOTL(x.low(mask, 4))
	x.asm.MOVBLZX(x.low(mask, 1), x.low(mask, 4))
	x.asm.VMOVQ(x.mem(Addr{base: orders, index: mask, shift: 3}), x.part(order, 4))
	x.asm.VPSHUFB(x.part(order, 4), x.part(v, 4), x.part(v, 4))
	x.asm.VMOVQ(x.part(v, 4), x.mem(values))
	x.asm.VPMOVZXBW(x.part(order, 4), x.part(order, 4))
	x.asm.VPSLLW(operand.U8(3), x.part(order, 4), x.part(order, 4))
	x.asm.VPADDW(x.part(firstPlace, 4), x.part(order, 4), x.part(order, 4))
	x.asm.VMOVDQU(x.part(order, 4), x.mem(places))
	x.asm.POPCNTL(x.low(mask, 4), x.low(mask, 4))
	return mask
}

func (x *x86) InterleaveBytes(rows [4]Addr, each func(vector int, v Vec)) {
	var pairs [2][2]Vec // by half, then by pair of rows
	for pair := range 2 {
		a, b := x.Load(rows[2*pair]), x.Load(rows[2*pair+1])
		pairs[0][pair], pairs[1][pair] = x.produce(x.asm.VPUNPCKLBW, x.vec(b), x.vec(a)), a
		x.asm.VPUNPCKHBW(x.vec(b), x.vec(a), x.vec(a))
	}
	for half, pair := range pairs {
		each(2*half, x.produce(x.asm.VPUNPCKLWD, x.vec(pair[1]), x.vec(pair[0])))
		each(2*half+1, x.produce(x.asm.VPUNPCKHWD, x.vec(pair[1]), x.vec(pair[0])))
	}
}
