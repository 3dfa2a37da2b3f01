package main

import "fmt"

type columnAddress = func(list string, shift int) Addr

// rescales lists the routines that turn a block's sums into its results.
func rescales(*tier) (routines []routine) {
	define := func(name, entry string, c conversion, prepare func(*kernel, columnAddress) func(a, b Vec) Vec) {
		routines = append(routines, routine{name, entry, func(k *kernel) {
			c.prepare = func(column columnAddress) func(a, b Vec) Vec { return prepare(k, column) }
			k.convert(c)
		}})
	}
	for _, scaling := range []struct {
		name    string
		to      []element
		prepare func(*kernel, columnAddress) func(a, b Vec) Vec
	}{
		{"None", []element{int32s}, func(*kernel, columnAddress) func(a, b Vec) Vec { return func(a, _ Vec) Vec { return a } }},
		{"Twice", []element{int8s, int16s, int32s}, fixedPoint(highSigned)},
		{"Large", []element{int8s, int16s, int32s}, largeFixedPoint},
		{"Rectified", []element{int8s}, fixedPoint(highNudged)},
		{"Once", []element{int16s}, fixedPoint(highTruncated)},
		{"Float64", []element{int8s, int16s}, inFloat64},
		{"Float32", []element{int8s, int16s}, inFloat32},
	} {
		for _, to := range scaling.to {
			define(fmt.Sprint("Scale", scaling.name, "To", 8<<to.shift()), slot("rescale", "scale"+scaling.name, to.shift()),
				conversion{to: to, from: []element{int32s}, wide: scaling.name != "Large"}, scaling.prepare)
		}
	}
	toFloats := conversion{to: float32s, from: []element{int32s, float32s}, perRow: true, wide: true}
	define("ScaleIntsToFloats", "scaleInts", toFloats, func(k *kernel, column columnAddress) func(a, b Vec) Vec {
		scaled := scaleAndBias(k, column)
		return func(sum, rowScale Vec) Vec { return scaled(k.IntToFloat(sum), rowScale) }
	})
	define("ScaleFloats", "scaleFloats", toFloats, scaleAndBias)
	define("AddOuterProduct", "addOuterProduct", conversion{to: int32s, from: []element{int32s, int32s}, perRow: true},
		func(k *kernel, column columnAddress) func(a, b Vec) Vec {
			factor := k.listed(column, "multipliers")
			return func(sum, rowFactor Vec) Vec { return k.op(intAdd, sum, k.op(intMul, rowFactor, factor())) }
		})
	return routines
}

// listed returns the values that a list of columnConstants has for a vector of columns.
func (k *kernel) listed(column columnAddress, list string) func() Vec {
	from := column(list, 2)
	return invariant(k, func() Vec { return k.Load(from) })
}

// fixedPoint joins both roundings of a multiplier that shifts right by two bits or more: the first
// adds a quarter of the high word's unit, and the second half of what the shift drops.
func fixedPoint(part highPart) func(*kernel, columnAddress) func(a, b Vec) Vec {
	return func(k *kernel, column columnAddress) func(a, b Vec) Vec {
		from := column("multipliers", 2)
		multiplier := invariant(k, func() [2]Vec { return k.Spread(k.Load(from)) })
		half, shift := k.listed(column, "halves"), k.listed(column, "shifts")
		return func(sum, _ Vec) Vec {
			return k.op(shiftRight, k.op(intAdd, k.MulHigh(sum, multiplier(), part), half()), shift())
		}
	}
}

// largeFixedPoint serves any multiplier, for sums that stay below 2^30 when they are shifted left.
func largeFixedPoint(k *kernel, column columnAddress) func(a, b Vec) Vec {
	from := column("multipliers", 2)
	multiplier := invariant(k, func() [2]Vec { return k.Spread(k.Load(from)) })
	power, half, shift := k.listed(column, "powers"), k.listed(column, "halves"), k.listed(column, "shifts")
	return func(sum, _ Vec) Vec {
		return k.shiftAway(k.MulHigh(k.op(intMul, sum, power()), multiplier(), highDoubled), half(), shift())
	}
}

// shiftAway rounds halves away from zero. half is 0 if the shift is.
func (k *kernel) shiftAway(x, half, shift Vec) Vec {
	return k.op(shiftRight, k.op(intAdd, x, k.op(intMax, k.op(intAdd, half, k.Shift(x, -31)), k.bits(0))), shift)
}

func inFloat64(k *kernel, column columnAddress) func(a, b Vec) Vec {
	scales := column("scales64", 3)
	return func(sum, _ Vec) Vec { return k.ScaleInDouble(sum, scales) }
}

func inFloat32(k *kernel, column columnAddress) func(a, b Vec) Vec {
	scale := k.listed(column, "scales")
	return func(sum, _ Vec) Vec { return k.rounded(k.op(mul, k.IntToFloat(sum), scale()), false) }
}

// rounded is FloatToInt for any float.
func (k *kernel) rounded(x Vec, truncate bool) Vec {
	return k.FloatToInt(k.op(atMost, x, k.constant(1<<30)), truncate)
}

// scaleAndBias fuses no multiply-add, so that the go tier can give the same bits.
func scaleAndBias(k *kernel, column columnAddress) func(a, b Vec) Vec {
	scale, bias := k.listed(column, "scales"), k.listed(column, "biases")
	return func(sum, rowScale Vec) Vec { return k.op(add, k.op(mul, k.op(mul, sum, scale()), rowScale), bias()) }
}
