package main

// shortWinograds is for AVX-512 alone. The other tiers wait for their arithmetic, and not for the weights.
func shortWinograds(t *tier) []routine {
	if t.lanes < 16 {
		return nil
	}
	return []routine{{"ShortWinograd", "shortWinograd", shortWinograd}}
}

func shortWinograd(k *kernel) {
	const vectors, pairs, sets = 2, 2, 3
	weights, dst := k.integer(k.arg("winogradJob_weights")), k.integer(k.arg("winogradJob_dst"))
	srcStride, dstStride := k.integer(k.arg("winogradJob_src+operand_stride")), k.arg("winogradJob_dst+operand_stride")
	pixels := []Int{k.integer(k.arg("winogradJob_src"))}
	for p := 1; p < 2*pairs; p++ {
		pixels = append(pixels, k.integer(pixels[p-1], srcStride))
	}
	k.times(k.arg("winogradJob_strips"), func() {
		var s, t, first, second [pairs][]Vec
		for pair := range pairs {
			s[pair] = []Vec{k.Load(at(weights)), k.Load(at(weights).plus(k.width()))}
			t[pair], first[pair], second[pair] = k.zeros(vectors), k.zeros(vectors), k.zeros(vectors)
		}
		k.Increase(weights, vectors*k.width())
		channel := k.integer(0)
		k.repeat(channel, less, srcStride, func() {
			var x []Vec
			for _, pixel := range pixels {
				x = append(x, k.Splat(indexed(pixel, channel)))
			}
			var held [sets][]Vec
			var alternating []Vec
			for i := range sets * vectors {
				held[i/vectors] = append(held[i/vectors], k.Load(at(weights).plus(i*k.width())))
			}
			for v := range vectors {
				both := k.op(add, held[1][v], held[2][v])
				k.Compute(sub, both, both, held[0][v])
				alternating = append(alternating, both)
			}
			accumulate := func(sums, weights []Vec, mixed Vec) {
				for v, w := range weights {
					k.fused(sums[v], w, mixed)
				}
			}
			for pair := range pairs {
				accumulate(s[pair], held[0], k.op(add, x[2*pair], x[2*pair+1]))
				accumulate(t[pair], alternating, k.op(sub, x[2*pair+1], x[2*pair]))
			}
			accumulate(first[0], held[1], k.op(xor, x[1], k.bits(1<<31)))
			accumulate(first[1], held[1], k.op(sub, x[1], x[3]))
			accumulate(second[0], held[2], k.op(sub, x[2], x[0]))
			accumulate(second[1], held[2], k.op(xor, x[2], k.bits(1<<31)))
			k.Increase(weights, sets*vectors*k.width())
			k.Increase(channel, 4)
		})
		var results [][]Vec
		for pair := range pairs {
			for v := range vectors {
				k.Compute(add, first[pair][v], first[pair][v], k.op(add, s[pair][v], t[pair][v]))
				k.Compute(add, second[pair][v], second[pair][v], k.op(sub, s[pair][v], t[pair][v]))
			}
			results = append(results, first[pair], second[pair])
		}
		(&tile{kernel: k, panel: k.integer(k.arg("winogradJob_panel"))}).activate(results)
		row := k.integer(dst)
		for _, pixel := range results {
			for v, result := range pixel {
				k.Store(at(row).plus(v*k.width()), result)
			}
			k.Increase(row, dstStride)
		}
		k.Increase(dst, vectors*k.width())
	})
}
