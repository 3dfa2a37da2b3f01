package main

import "fmt"

// multiplications lists the element-wise products of quantised values.
func multiplications(*tier) (routines []routine) {
	for _, e := range []element{int8s, uint8s, int16s} {
		routines = append(routines, routine{fmt.Sprint("MultiplyInFixedPoint", e), slot("multiplyQuantized", e), func(k *kernel) {
			constant := k.addends()
			zeroA, zeroB := constant("a+addend_zero"), constant("b+addend_zero")
			multiplier, half, shift := constant("shifter+shifter_multiplier"), constant("shifter+shifter_half"), constant("shifter+shifter_shift")
			multiply := func(in ...Vec) Vec {
				product, m := k.op(intMul, k.op(intSub, in[0], zeroA()), k.op(intSub, in[1], zeroB())), multiplier()
				return k.op(shiftRight, k.op(intAdd, k.MulHigh(product, [2]Vec{m, m}, highSigned), half()), shift())
			}
			k.convert(conversion{to: e, from: []element{e, e}, prepare: func(columnAddress) formula { return multiply }})
		}})
	}
	return routines
}
