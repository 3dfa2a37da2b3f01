package main

import (
	"fmt"
	"math"
)

// kernel is one routine under construction, with the idioms that routines share.
type kernel struct {
	machine
	*allocator
	*tier
	job    Int
	labels int
}

// width is the size of a vector in bytes.
func (k *kernel) width() int { return 4 * k.lanes }

func (k *kernel) arg(name string) Addr { return field(k.job, name) }

// integer returns a new register that holds the sum of the terms.
func (k *kernel) integer(first any, terms ...any) Int {
	r := k.newInt()
	k.Set(r, first)
	for _, term := range terms {
		k.Increase(r, term)
	}
	return r
}

func (k *kernel) newLabel(purpose string) string {
	k.labels++
	return fmt.Sprintf("%s%d", purpose, k.labels)
}

func (c condition) negated() condition { return c ^ 1 }

func (k *kernel) when(a Int, is condition, b any, body func()) {
	skip := k.newLabel("skip")
	k.Branch(a, is.negated(), b, skip)
	body()
	k.Label(skip)
}

func (k *kernel) either(a Int, is condition, b any, body, otherwise func()) {
	other, done := k.newLabel("else"), k.newLabel("done")
	k.Branch(a, is.negated(), b, other)
	body()
	k.Jump(done)
	k.Label(other)
	otherwise()
	k.Label(done)
}

// repeat runs body once, and again while the condition holds.
func (k *kernel) repeat(a Int, is condition, b any, body func()) {
	loop := k.newLabel("loop")
	k.Label(loop)
	body()
	k.Branch(a, is, b, loop)
}

// advance runs body and adds step to index, while index is below end.
func (k *kernel) advance(index Int, end any, step int, body func()) {
	k.when(index, less, end, func() {
		k.repeat(index, less, end, func() {
			body()
			k.Increase(index, step)
		})
	})
}

// times runs body count times, which must be at least once.
func (k *kernel) times(count any, body func()) {
	left := k.integer(count)
	k.repeat(left, notEqual, 0, func() {
		body()
		k.Increase(left, -1)
	})
}

func (k *kernel) constant(value float64) Vec { return k.Bits(math.Float32bits(float32(value))) }

func (k *kernel) zero() Vec { return k.Bits(0) }

func (k *kernel) zeros(count int) []Vec {
	vs := make([]Vec, count)
	for i := range vs {
		vs[i] = k.zero()
	}
	return vs
}

func (k *kernel) op(op operation, a, b Vec) Vec {
	dst := k.newVec()
	k.Compute(op, dst, a, b)
	return dst
}

// fused returns sum + a*b, in the register of sum.
func (k *kernel) fused(sum, a, b Vec) Vec {
	k.Compute(mulAdd, sum, a, b)
	return sum
}

func (k *kernel) ifLess(a, b, yes, no Vec) Vec {
	dst := k.newVec()
	k.SelectLess(dst, a, b, yes, no)
	return dst
}

// load and store touch a whole vector if there is no mask.
func (k *kernel) load(from Addr, mask Mask) Vec {
	if mask == 0 {
		return k.Load(from)
	}
	return k.LoadMasked(from, mask)
}

func (k *kernel) store(to Addr, v Vec, mask Mask) {
	if mask == 0 {
		k.Store(to, v)
		return
	}
	k.StoreMasked(to, v, mask)
}

// combine folds vectors as a balanced tree, in the register of the first.
func (k *kernel) combine(op operation, vs []Vec) Vec {
	if half := len(vs) / 2; half > 0 {
		k.Compute(op, vs[0], k.combine(op, vs[:half]), k.combine(op, vs[half:]))
	}
	return vs[0]
}

// across folds the lanes that are a multiple of distance apart, leaving the result in each of them.
func (k *kernel) across(op operation, v Vec, distance int) Vec {
	for ; distance < k.lanes; distance *= 2 {
		v = k.op(op, v, k.Swap(v, distance))
	}
	return v
}

// totals returns, in its first lanes, the sum of each of up to four vectors.
func (k *kernel) totals(vs ...Vec) Vec {
	pairs := func(a, b Vec) Vec { return k.op(add, k.op(evens, a, b), k.op(odds, a, b)) }
	last := len(vs) - 1
	low := pairs(vs[0], vs[min(1, last)])
	high := low
	if last > 1 {
		high = pairs(vs[2], vs[last])
	}
	return k.across(add, pairs(low, high), 4)
}
