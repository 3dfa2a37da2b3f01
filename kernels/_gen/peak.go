package main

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
	}}}
}
