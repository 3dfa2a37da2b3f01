package main

import "fmt"

func attention(*tier) []routine {
	routines := []routine{{"DotProducts", "dotProducts", dotProducts}}
	for vectors := 1; vectors <= 4; vectors++ {
		routines = append(routines, routine{fmt.Sprint("WeightedSum", vectors), slot("weightedSum", vectors), func(k *kernel) {
			k.either(k.integer(k.arg("tableJob_tail")), notEqual, 0,
				func() { weightedSum(k, vectors, k.LoadMask(k.arg("tableJob_tail"))) },
				func() { weightedSum(k, vectors, 0) })
		}})
	}
	return routines
}

// eachGroup walks a tableJob's addresses, most at a time and then singly. It keeps values, which
// points at one float for each address, in step.
func (k *kernel) eachGroup(most int, values Int, body func(rows []Int)) {
	table, left := k.integer(k.arg("tableJob_table")), k.integer(k.arg("tableJob_rows"))
	for _, count := range []int{most, 1} {
		k.when(left, notLess, count, func() {
			k.repeat(left, notLess, count, func() {
				rows := make([]Int, count)
				for i := range rows {
					rows[i] = k.integer(at(table).plus(8 * i))
				}
				body(rows)
				k.Increase(table, 8*count)
				k.Increase(values, 4*count)
				k.Increase(left, -count)
			})
		})
	}
}

func dotProducts(k *kernel) {
	tail := k.arg("tableJob_tail")
	s := &sweep{k, k.integer(k.arg("tableJob_offset")), k.integer(tail), k.LoadMask(tail)}
	dst, x := k.integer(k.arg("tableJob_dst")), k.integer(k.arg("tableJob_factors"))
	k.eachGroup(4, dst, func(rows []Int) {
		sums := k.zeros(len(rows))
		s.eachVector(1, func(p place) {
			factor := k.read(x, p)
			for i, row := range rows {
				k.fused(sums[i], factor, k.read(row, p))
			}
		})
		k.StoreParts(k.totals(sums...), len(rows), at(dst))
	})
}

// weightedSum makes some vectors of the result, of which the last has the mask.
func weightedSum(k *kernel, vectors int, last Mask) {
	weights, offset := k.integer(k.arg("tableJob_factors")), k.integer(k.arg("tableJob_offset"))
	chains := 2
	if vectors <= 2 {
		chains = 4
	}
	sums, places := make([][]Vec, vectors), make([]place, vectors)
	for v := range sums {
		sums[v], places[v] = k.zeros(chains), place{index: offset, offset: v * k.width()}
	}
	places[vectors-1].mask = last
	k.eachGroup(chains, weights, func(rows []Int) {
		for i, row := range rows {
			weight := k.Splat(at(weights).plus(4 * i))
			for v, p := range places {
				k.fused(sums[v][i], weight, k.read(row, p))
			}
		}
	})
	dst := k.integer(k.arg("tableJob_dst"))
	for v, p := range places {
		k.write(dst, p, k.combine(add, sums[v]))
	}
}

// weightedSumTiles lists the tiles of WeightedSums, which have at most half the registers for their sums.
func weightedSumTiles(t *tier) (routines []routine) {
	for vectors := 1; vectors <= t.vectorRegisters()/8; vectors++ {
		for height := 1; height <= 8 && height*vectors <= t.vectorRegisters()/2; height *= 2 {
			routines = append(routines, routine{fmt.Sprintf("WeightedSums%dx%d", height, vectors), slot("weightedSums", vectors, height), func(k *kernel) {
				k.either(k.integer(k.arg("sumsJob_tail")), notEqual, 0,
					func() { weightedSums(k, height, vectors, k.LoadMask(k.arg("sumsJob_tail"))) },
					func() { weightedSums(k, height, vectors, 0) })
			}})
		}
	}
	return routines
}

// weightedSums makes some vectors of height rows. The last vector has the mask.
func weightedSums(k *kernel, height, vectors int, last Mask) {
	offset, places := k.integer(k.arg("sumsJob_offset")), make([]place, vectors)
	for v := range places {
		places[v] = place{index: offset, offset: v * k.width()}
	}
	places[vectors-1].mask = last
	weights, sums := []Int{k.integer(k.arg("sumsJob_weights"))}, [][]Vec{k.zeros(vectors)}
	for r := 1; r < height; r++ {
		weights, sums = append(weights, k.integer(weights[r-1], k.arg("sumsJob_weights+operand_stride"))), append(sums, k.zeros(vectors))
	}
	table, term := k.integer(k.arg("sumsJob_table")), k.integer(0)
	k.repeat(term, less, k.arg("sumsJob_terms"), func() {
		row, values := k.integer(at(table)), make([]Vec, vectors)
		for v, p := range places {
			values[v] = k.read(row, p)
		}
		for r := range sums {
			k.addMultiples(sums[r], Addr{base: weights[r], index: term, shift: 2}, values)
		}
		k.Increase(table, 8)
		k.Increase(term, 1)
	})
	dst := k.integer(k.arg("sumsJob_dst"))
	for _, row := range sums {
		for v, p := range places {
			k.write(dst, p, row[v])
		}
		k.Increase(dst, k.arg("sumsJob_dst+operand_stride"))
	}
}
