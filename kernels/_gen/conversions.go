package main

import (
	"fmt"
	"math"
	"slices"
)

// conversions lists the element-wise routines on quantised values.
func conversions(t *tier) (routines []routine) {
	define := func(name, entry string, c conversion, begin func(*kernel) formula) {
		routines = append(routines, routine{name, entry, func(k *kernel) {
			value := begin(k)
			c.prepare = func(columnAddress) formula { return value }
			k.convert(c)
		}})
	}
	for _, to := range []element{int8s, int16s} {
		for _, rounding := range []string{"RoundAway", "RoundEven"} {
			define(fmt.Sprint("Quantize", rounding, "To", 8<<to.shift()), slot("quantize", rounding+"-RoundAway", to.shift()),
				conversion{to: to, from: []element{float32s}, wide: true},
				func(k *kernel) formula { return quantize(k, rounding == "RoundAway") })
		}
	}
	for _, e := range []element{int8s, uint8s, int16s, uint16s} {
		define(fmt.Sprint("Dequantize", e), slot("dequantize", e), conversion{to: float32s, from: []element{e}, wide: true}, dequantize)
		if e == uint16s {
			continue
		}
		both := conversion{to: e, from: []element{e, e}, wide: true}
		define(fmt.Sprint("AddInFloat", e), slot("addQuantized", "RoundEven", e), both, addInFloat)
		both.wide = false
		define(fmt.Sprint("AddInFixedPoint", e), slot("addQuantized", "RoundTwice", e), both,
			func(k *kernel) formula { return addInFixedPoint(k, e) })
	}
	for i, lanes := range slices.Compact([]int{t.lanes, 4}) {
		routines = append(routines, routine{fmt.Sprint("MaxOfTaps", 4*lanes), slot("maxOfTaps", i), func(k *kernel) { maxOfTaps(k, lanes) }})
	}
	return routines
}

func quantize(k *kernel, away bool) formula {
	scale := k.uniform("scale")
	return func(in ...Vec) Vec {
		x := k.op(div, in[0], scale())
		if away { // Adding a whole half would carry the float just below it up to 1.
			x = k.op(add, x, k.op(or, k.op(and, x, k.bits(1<<31)), k.constant(float64(math.Nextafter32(0.5, 0)))))
		}
		return k.rounded(x, away)
	}
}

func dequantize(k *kernel) formula {
	scale, zero := k.uniform("scale"), k.uniform("zero")
	return func(in ...Vec) Vec { return k.op(mul, k.IntToFloat(k.op(intSub, in[0], zero())), scale()) }
}

// addends returns a function that gives a constant of the job's Adder in every lane.
func (k *kernel) addends() func(name string) func() Vec {
	adder := k.integer(k.arg("convertJob_adder"))
	return func(name string) func() Vec {
		return invariant(k, func() Vec { return k.Splat(field(adder, "Adder_"+name)) })
	}
}

func addInFloat(k *kernel) formula {
	constant := k.addends()
	side := func(name string) func(Vec) Vec {
		zero, ratio := constant(name+"+addend_zero"), constant(name+"+addend_ratio")
		return func(x Vec) Vec { return k.op(mul, k.IntToFloat(k.op(intSub, x, zero())), ratio()) }
	}
	left, right := side("a"), side("b")
	return func(in ...Vec) Vec { return k.rounded(k.op(add, left(in[0]), right(in[1])), false) }
}

func addInFixedPoint(k *kernel, e element) formula {
	constant, headroom := k.addends(), []int{20, 15}[e.shift()]
	// Every lane has the same multiplier, so it needs no spreading.
	scaling := func(name string, part highPart) func(Vec) Vec {
		multiplier, half, shift := constant(name+"+shifter_multiplier"), constant(name+"+shifter_half"), constant(name+"+shifter_shift")
		return func(x Vec) Vec {
			m := multiplier()
			x = k.MulHigh(x, [2]Vec{m, m}, part)
			if part == highDoubled {
				return k.shiftAway(x, half(), shift())
			}
			return k.op(shiftRight, k.op(intAdd, x, half()), shift())
		}
	}
	side := func(name string) func(Vec) Vec {
		zero, scaled := constant(name+"+addend_zero"), scaling(name+"+addend_shifter", highDoubled)
		return func(x Vec) Vec { return scaled(k.Shift(k.op(intSub, x, zero()), headroom)) }
	}
	left, right, sign, total := side("a"), side("b"), constant("b+addend_sign"), scaling("shifter", highSigned)
	return func(in ...Vec) Vec { return total(k.op(intAdd, left(in[0]), k.op(intMul, right(in[1]), sign()))) }
}

// maxOfTaps reads a table of addresses from a, and takes the bytes of so many lanes at a time.
func maxOfTaps(k *kernel, lanes int) {
	flip, cols := k.Splat(k.arg("convertJob_saturation+saturation_flip")), k.integer(k.arg("convertJob_cols"))
	dst, table, tableBytes := k.integer(k.arg("convertJob_dst")), k.integer(k.arg("convertJob_a")), k.integer(k.arg("convertJob_a+operand_stride"))
	last := k.integer(cols, -4*lanes)
	k.times(k.arg("convertJob_rows"), func() {
		col := k.integer(0)
		k.advance(col, cols, 4*lanes, func() {
			k.when(last, less, col, func() { k.Set(col, last) })
			greatest, slot := k.writable(k.bits(0x80808080)), k.integer(0)
			k.advance(slot, tableBytes, 8, func() {
				k.Compute(max8, greatest, greatest, k.op(xor, k.LoadParts(lanes, indexed(k.integer(indexed(table, slot)), col)), flip))
			})
			k.StoreParts(k.op(xor, greatest, flip), lanes, indexed(dst, col))
		})
		k.Increase(dst, k.arg("convertJob_dst+operand_stride"))
		k.Increase(table, tableBytes)
	})
}
