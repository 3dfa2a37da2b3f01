package main

import "fmt"

// peakChains matches the constant of that name in the kernels package.
const peakChains = 12

func peak(*tier) []routine {
	return []routine{{"Peak", "peak", func(k *kernel) {
		sums, factor := k.zeros(peakChains), k.constant(0.001)
		k.times(at(k.job), func() {
			for _, sum := range sums {
				k.fused(sum, factor, factor)
			}
		})
	}}, intPeak(methodBytes), intPeak(methodWords)}
}

func intPeak(m method) routine {
	return routine{fmt.Sprint(m, "Peak"), slot("intPeak", m.constant()), func(k *kernel) {
		sums, factor := k.zeros(peakChains), k.bits(0x01010101)
		k.times(at(k.job), func() {
			for _, sum := range sums {
				k.DotAdd(m, sum, factor, factor)
			}
		})
	}}
}
