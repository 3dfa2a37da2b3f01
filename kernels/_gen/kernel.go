package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// kernel is one routine under construction, with the idioms that routines share.
type kernel struct {
	machine
	*allocator
	*tier
	job    Int
	labels int
	// mentioned lists the constants asked for so far, and held those that stay in registers.
	mentioned []uint32
	held      map[uint32]Vec
	// pause is set while bodies are interleaved.
	pause func()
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

// either keeps unusual out of line, so that the usual path takes no branch: a small call spends
// much of its time on those.
func (k *kernel) either(a Int, is condition, b any, unusual, usual func()) {
	aside, done := k.newLabel("aside"), k.newLabel("done")
	k.Branch(a, is, b, aside)
	k.Aside(func() {
		k.Label(aside)
		unusual()
		k.Jump(done)
	})
	usual()
	k.Label(done)
}

func (k *kernel) seldom(a Int, is condition, b any, body func()) { k.either(a, is, b, body, func() {}) }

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

// hold loads constants once for a whole routine.
func (k *kernel) hold(patterns []uint32) {
	k.held = map[uint32]Vec{}
	for _, pattern := range patterns {
		k.held[pattern] = k.Bits(pattern)
	}
}

// bits returns a constant that must not be overwritten, except through fused.
func (k *kernel) bits(pattern uint32) Vec {
	if !slices.Contains(k.mentioned, pattern) {
		k.mentioned = append(k.mentioned, pattern)
	}
	if v, ok := k.held[pattern]; ok {
		return v
	}
	return k.Bits(pattern)
}

func (k *kernel) constant(value float64) Vec { return k.bits(math.Float32bits(float32(value))) }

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
	return k.yield(dst)
}

// fused returns sum + a*b, in the register of sum unless that holds a constant.
func (k *kernel) fused(sum, a, b Vec) Vec {
	sum = k.writable(sum)
	k.Compute(mulAdd, sum, a, b)
	return k.yield(sum)
}

// addMultiples adds each value, times the float at an address, to its sum.
func (k *kernel) addMultiples(sums []Vec, factor Addr, values []Vec) {
	if m, ok := k.machine.(laneMultiplier); ok { // Its Splat would take a vector pipe.
		x := k.LoadParts(1, factor)
		for v, value := range values {
			m.MulAddLane(sums[v], value, x, 0)
		}
		return
	}
	x := k.Splat(factor)
	for v, value := range values {
		k.fused(sums[v], x, value)
	}
}

// scaledPlus returns a*b + c, and may overwrite a.
func (k *kernel) scaledPlus(a, b Vec, c float64) Vec {
	m, ok := k.machine.(hornerStepper)
	if !ok {
		// The sum is overwritten. A copy of a held constant would take a vector pipe, and a load does not.
		return k.fused(k.Bits(math.Float32bits(float32(c))), a, b)
	}
	a = k.writable(a)
	m.MulThenAdd(a, b, k.constant(c))
	return k.yield(a)
}

func (k *kernel) writable(v Vec) Vec {
	if slices.Contains(slices.Collect(maps.Values(k.held)), v) {
		return k.Copy(v)
	}
	return v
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

func (k *kernel) addPairs(a, b Vec) Vec { return k.op(add, k.op(evens, a, b), k.op(odds, a, b)) }

// totals returns, in its first lanes, the sum of each of up to four vectors.
func (k *kernel) totals(vs ...Vec) Vec {
	last := len(vs) - 1
	low := k.addPairs(vs[0], vs[min(1, last)])
	high := low
	if last > 1 {
		high = k.addPairs(vs[2], vs[last])
	}
	return k.across(add, k.addPairs(low, high), 4)
}
