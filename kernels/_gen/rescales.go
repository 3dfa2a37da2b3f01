package main

import "fmt"

// rescales lists the routines that turn a block's sums into its results.
func rescales(*tier) (routines []routine) {
	define := func(name, entry string, c conversion, prepare func(*kernel, columnAddress) formula) {
		routines = append(routines, routine{name, entry, func(k *kernel) {
			c.prepare = func(column columnAddress) formula { return prepare(k, column) }
			k.convert(c)
		}})
	}
	for _, scaling := range []struct {
		name    string
		to      []element
		prepare func(*kernel, columnAddress) formula
	}{
		{"None", []element{int32s}, func(*kernel, columnAddress) formula { return func(in ...Vec) Vec { return in[0] } }},
		{"Twice", []element{int8s, int16s, int32s}, fixedPoint(highSigned)},
		{"Quarters", []element{int8s}, inQuarters},
		{"Large", []element{int8s, int16s, int32s}, largeFixedPoint},
		{"Rectified", []element{int8s}, fixedPoint(highNudged)},
		{"Once", []element{int8s, int16s}, fixedPoint(highTruncated)},
		{"Float64", []element{int8s, int16s}, inFloat64},
		{"Float32", []element{int8s, int16s}, inFloat32},
	} {
		for _, to := range scaling.to {
			define(fmt.Sprint("Scale", scaling.name, "To", 8<<to.shift()), slot("rescale", "scale"+scaling.name, to.shift()),
				conversion{to: to, from: []element{int32s}, wide: scaling.name != "Large"}, scaling.prepare)
		}
	}
	toFloats := conversion{to: float32s, from: []element{int32s}, wide: true}
	define("ScaleFloats", "scaleFloats", toFloats, func(k *kernel, column columnAddress) formula {
		scale, bias := k.listed(column, "scales"), k.listed(column, "biases")
		return func(in ...Vec) Vec { return k.op(add, k.op(mul, in[0], scale()), bias()) }
	})
	// No multiply-add is fused, so that the go tier can give the same bits.
	define("ScaleInts", "scaleInts", toFloats, func(k *kernel, column columnAddress) formula {
		scale, bias := k.listed(column, "scales"), k.listed(column, "biases")
		return func(in ...Vec) Vec { return k.op(add, k.op(mul, k.IntToFloat(in[0]), scale()), bias()) }
	})
	toFloats.terms = []string{"zero", "scale"}
	define("ScaleByRow", "scaleByRow", toFloats, func(k *kernel, column columnAddress) formula {
		total, scale, bias := k.listed(column, "multipliers"), k.listed(column, "scales"), k.listed(column, "biases")
		return func(in ...Vec) Vec {
			sum := k.IntToFloat(k.op(intSub, in[0], k.op(intMul, in[1], total())))
			return k.op(add, k.op(mul, k.op(mul, sum, scale()), in[2]), bias())
		}
	})
	define("RemoveWeightZeros", "removeWeightZeros", conversion{to: int32s, from: []element{int32s}, terms: []string{"sum"}},
		func(k *kernel, column columnAddress) formula {
			zero := k.listed(column, "multipliers")
			return func(in ...Vec) Vec { return k.op(intSub, in[0], k.op(intMul, in[1], zero())) }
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
func fixedPoint(part highPart) func(*kernel, columnAddress) formula {
	return func(k *kernel, column columnAddress) formula {
		from := column("multipliers", 2)
		multiplier := invariant(k, func() [2]Vec { return k.Spread(k.Load(from)) })
		half, shift := k.listed(column, "halves"), k.listed(column, "shifts")
		return func(in ...Vec) Vec {
			return k.op(shiftRight, k.op(intAdd, k.MulHigh(in[0], multiplier(), part), half()), shift())
		}
	}
}

// inQuarters is fixedPoint(highSigned) in fewer steps, for sums below 2^29. It counts in quarters of the
// high word's unit, where the first rounding adds 1 or -1.
func inQuarters(k *kernel, column columnAddress) formula {
	from := column("multipliers", 2)
	multiplier := invariant(k, func() [2]Vec { return k.Spread(k.Load(from)) })
	half, shift := k.listed(column, "halves"), k.listed(column, "shifts")
	return func(in ...Vec) Vec {
		nudge := k.op(intAdd, k.op(or, k.Shift(in[0], -31), k.bits(1)), half())
		return k.op(shiftRight, k.op(intAdd, k.MulHigh(k.Shift(in[0], 2), multiplier(), highTruncated), nudge), shift())
	}
}

// largeFixedPoint serves any multiplier, for sums that stay below 2^30 when they are shifted left.
func largeFixedPoint(k *kernel, column columnAddress) formula {
	from := column("multipliers", 2)
	multiplier := invariant(k, func() [2]Vec { return k.Spread(k.Load(from)) })
	power, half, shift := k.listed(column, "powers"), k.listed(column, "halves"), k.listed(column, "shifts")
	return func(in ...Vec) Vec {
		return k.shiftAway(k.MulHigh(k.op(intMul, in[0], power()), multiplier(), highDoubled), half(), shift())
	}
}

// shiftAway rounds halves away from zero. half is 0 if the shift is.
func (k *kernel) shiftAway(x, half, shift Vec) Vec {
	return k.op(shiftRight, k.op(intAdd, x, k.op(intMax, k.op(intAdd, half, k.Shift(x, -31)), k.bits(0))), shift)
}

func inFloat64(k *kernel, column columnAddress) formula {
	scales := column("scales64", 3)
	return func(in ...Vec) Vec { return k.ScaleInDouble(in[0], scales) }
}

func inFloat32(k *kernel, column columnAddress) formula {
	scale := k.listed(column, "scales")
	return func(in ...Vec) Vec { return k.rounded(k.op(mul, k.IntToFloat(in[0]), scale()), false) }
}

// rounded is FloatToInt for any float.
func (k *kernel) rounded(x Vec, truncate bool) Vec {
	return k.FloatToInt(k.op(atMost, x, k.constant(1<<30)), truncate)
}
