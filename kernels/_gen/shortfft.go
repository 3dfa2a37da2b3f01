package main

import (
	"fmt"
	"math"
)

// Each routine here has a twin in kernels/shortfft.go, which explains it.
func shortFFT(t *tier) []routine {
	routines := []routine{{"ShortEnergies", "shortEnergies", shortEnergies}}
	for grain := 1; grain <= t.lanes; grain *= 2 {
		routines = append(routines, routine{fmt.Sprint("ShortPass", grain), slot("shortPass", grain), func(k *kernel) { shortPass(k, grain) }})
	}
	return routines
}

// points holds 16-bit complex numbers, with a lane for each part. Bits above those 16 count only
// once a part is multiplied, so sums wrap around when they are packed.
type points struct{ re, im Vec }

func (k *kernel) low16(v Vec) Vec { return k.Shift(k.Shift(v, 16), -16) }

func (k *kernel) unpacked(v Vec) points { return points{k.low16(v), k.Shift(v, -16)} }

func (k *kernel) packed(p points) Vec {
	return k.op(or, k.op(and, p.re, k.bits(0xffff)), k.Shift(p.im, 16))
}

func (k *kernel) sumAndDifference(a, b points) (sum, difference points) {
	return points{k.op(intAdd, a.re, b.re), k.op(intAdd, a.im, b.im)}, points{k.op(intSub, a.re, b.re), k.op(intSub, a.im, b.im)}
}

func (k *kernel) narrowed(product Vec) Vec { return k.Shift(k.op(intAdd, product, k.bits(1<<14)), -15) }

func (k *kernel) over(p points, divisor uint32) points {
	factor := k.bits(math.MaxInt16 / divisor)
	return points{k.narrowed(k.op(intMul, p.re, factor)), k.narrowed(k.op(intMul, p.im, factor))}
}

func (k *kernel) turned(p points, factors Addr) points {
	w := k.unpacked(k.Load(factors))
	re := k.narrowed(k.op(intSub, k.op(intMul, p.re, w.re), k.op(intMul, p.im, w.im)))
	return points{re, k.narrowed(k.op(intAdd, k.op(intMul, p.re, w.im), k.op(intMul, p.im, w.re)))}
}

// shortPass with a grain of a whole vector serves every larger grain too.
func shortPass(k *kernel, grain int) {
	dst, index, bytes := k.integer(k.arg("shortFFTJob_dst")), k.integer(0), k.arg("shortFFTJob_bytes")
	src, factors := []Int{k.integer(k.arg("shortFFTJob_src"))}, []Int{k.integer(k.arg("shortFFTJob_factors"))}
	for i := range 3 {
		src = append(src, k.integer(src[i], bytes))
		if i < 2 {
			factors = append(factors, k.integer(factors[i], bytes))
		}
	}
	butterfly := func() [4]Vec {
		quarter := func(i int) points {
			p := k.over(k.unpacked(k.Load(indexed(src[i], index))), 4)
			if i == 0 {
				return p
			}
			return k.turned(p, indexed(factors[i-1], index))
		}
		a, c := k.sumAndDifference(quarter(0), quarter(2))
		b, d := k.sumAndDifference(quarter(1), quarter(3))
		k.Increase(index, k.width())
		first, third := k.sumAndDifference(a, b)
		even := [2]Vec{k.packed(first), k.packed(third)}
		second := k.packed(points{k.op(intAdd, c.re, d.im), k.op(intSub, c.im, d.re)})
		return [4]Vec{even[0], second, even[1], k.packed(points{k.op(intSub, c.re, d.im), k.op(intAdd, c.im, d.re)})}
	}
	if grain < k.lanes {
		k.repeat(index, less, bytes, func() {
			out := butterfly()
			out[0], out[2] = k.Zip(out[0], out[2], grain)
			out[1], out[3] = k.Zip(out[1], out[3], grain)
			for half := range 2 {
				low, high := k.Zip(out[2*half], out[2*half+1], grain)
				k.Store(at(dst), low)
				k.Store(at(dst).plus(k.width()), high)
				k.Increase(dst, 2*k.width())
			}
		})
		return
	}
	step := k.integer(k.arg("shortFFTJob_grain"))
	k.repeat(index, less, bytes, func() {
		k.repeat(index, less, k.integer(index, step), func() {
			out, to := butterfly(), k.integer(dst)
			for _, v := range out {
				k.Store(at(to), v)
				k.Increase(to, step)
			}
			k.Increase(dst, k.width())
		})
		for range 3 {
			k.Increase(dst, step)
		}
	})
}

func shortEnergies(k *kernel) {
	dst, src, factors := k.integer(k.arg("shortFFTJob_dst")), k.integer(k.arg("shortFFTJob_src")), k.integer(k.arg("shortFFTJob_factors"))
	index, half := k.integer(0), k.integer(k.arg("shortFFTJob_bytes"), k.arg("shortFFTJob_bytes"))
	back := k.integer(half, half, -k.width())
	energy := func(twice points) Vec {
		re, im := k.Shift(twice.re, -1), k.Shift(twice.im, -1)
		return k.op(intAdd, k.op(intMul, re, re), k.op(intMul, im, im))
	}
	k.repeat(index, less, half, func() {
		mirrored := k.unpacked(k.Reverse(k.Load(indexed(src, back))))
		mirrored.im = k.low16(k.op(intSub, k.zero(), mirrored.im))
		even, odd := k.sumAndDifference(k.over(k.unpacked(k.Load(indexed(src, index).plus(4))), 2), k.over(mirrored, 2))
		odd = k.turned(odd, indexed(factors, index))
		odd = points{k.low16(odd.re), k.low16(odd.im)}
		k.Store(indexed(dst, index).plus(4), energy(points{k.op(intAdd, even.re, odd.re), k.op(intAdd, even.im, odd.im)}))
		k.Store(indexed(dst, back), k.Reverse(energy(points{k.op(intSub, even.re, odd.re), k.op(intSub, odd.im, even.im)})))
		k.Increase(index, k.width())
		k.Increase(back, -k.width())
	})
}
