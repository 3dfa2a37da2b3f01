package main

import "fmt"

// gathers lists the routines that bring a block's input rows into the form that its tiles read.
func gathers(*tier) []routine {
	routines := []routine{
		{"Gather", "gatherRows", func(k *kernel) { gatherRows(k, false) }},
		{"GatherWords", "gatherWords", func(k *kernel) { gatherRows(k, true) }},
	}
	for _, m := range []method{methodBytes, methodWords} {
		routines = append(routines, routine{fmt.Sprint("QuantizeRowsTo", m), slot("quantizeRows", m.constant()), func(k *kernel) { quantizeRows(k, m) }})
	}
	return routines
}

// moveBytes is the size of the kernels package's move.
const moveBytes = 32

// longMove matches the constant of that name in the kernels package.
const longMove = 8

// gatherRows makes each move for every row. The moves come in descending order of size.
func gatherRows(k *kernel, widen bool) {
	plan, stride := k.integer(k.arg("intJob_gathering")), k.integer(k.arg("intJob_inputs+operand_stride"))
	padding := k.integer(field(plan, "gathering_padding"))
	k.when(padding, notLess, 0, func() {
		zero := k.zero()
		k.Increase(padding, k.arg("intJob_inputs"))
		k.times(k.arg("intJob_end"), func() {
			k.Store(at(padding), zero)
			k.Increase(padding, stride)
		})
	})
	flips := k.Splat(field(plan, "gathering_flip"))
	move, tableStride := k.integer(field(plan, "gathering_moves")), k.integer(k.arg("intJob_table+operand_stride"))
	growth, done := 1, k.newLabel("done")
	if widen {
		growth = 2
	}
	size := k.integer(field(move, "move_size"))
	vector := k.width() / growth
	for bytes := longMove * vector; bytes > 0; bytes /= 2 {
		if widen && bytes == 2 || bytes > vector && bytes < longMove*vector {
			continue
		}
		k.when(size, equal, bytes, func() {
			k.repeat(size, equal, bytes, func() {
				address := k.integer(k.arg("intJob_table"), field(move, "move_slot"))
				from, to := k.integer(field(move, "move_from")), k.integer(k.arg("intJob_inputs"), field(move, "move_to"))
				k.times(k.arg("intJob_end"), func() {
					source := indexed(k.integer(at(address)), from)
					if bytes < 4 {
						value := k.LoadUnsigned(source, bytes)
						k.Xor(value, k.LoadUnsigned(field(plan, "gathering_flip"), bytes))
						if widen {
							k.StoreLow(at(to), value, 2)
						} else {
							k.StoreLow(at(to), value, bytes)
						}
					}
					for done, part := 0, min(bytes, vector); part >= 4 && done < bytes; done += part {
						v := k.op(xor, k.LoadParts(part/4, source.plus(done)), flips)
						if widen {
							v = k.BytesToWords(v)
						}
						k.StoreParts(v, growth*part/4, at(to).plus(growth*done))
					}
					k.Increase(address, tableStride)
					k.Increase(to, stride)
				})
				k.Increase(move, moveBytes)
				k.Set(size, field(move, "move_size"))
			})
			k.Branch(size, equal, 0, done)
		})
	}
	k.Label(done)
}

// quantizeRows turns rows of floats, which are whole vectors, into 8-bit values. It takes the rows from
// a, or from the table that a is if the job says so. dst may be a. Each row's rowTerms are in b.
//
// All the rows get their scales first, since finding one is a long chain that others can overlap.
func quantizeRows(k *kernel, m method) {
	cols := k.integer(k.arg("convertJob_cols"))
	eachRow := func(operand string, body func(row, terms Int)) {
		row, terms := k.integer(k.arg("convertJob_"+operand)), k.integer(k.arg("convertJob_b"))
		k.times(k.arg("convertJob_rows"), func() {
			body(row, terms)
			k.Increase(row, k.arg("convertJob_"+operand+"+operand_stride"))
			k.Increase(terms, k.arg("convertJob_b+operand_stride"))
		})
	}
	// eachRun visits a row's floats, four vectors at a time if it is wide, and then one.
	eachRun := func(row Int, wide bool, body func(xs []Vec, col Int)) {
		col := k.integer(0)
		for _, vectors := range []int{4, 1} {
			if vectors > 1 && !wide {
				continue
			}
			k.advance(col, k.integer(cols, (1-vectors)*k.lanes), vectors*k.lanes, func() {
				var xs []Vec
				for v := range vectors {
					xs = append(xs, k.Load(Addr{base: row, index: col, shift: 2, offset: v * k.width()}))
				}
				body(xs, col)
			})
		}
	}

	throughTable := k.integer(k.arg("convertJob_throughTable"))
	eachRow("a", func(source, terms Int) {
		row := k.integer(source)
		k.when(throughTable, notEqual, 0, func() { k.Set(row, at(source)) })
		k.StoreInt(field(terms, "rowTerms_floats"), row)
		// Positive floats are in the order of their bits, with NaN last.
		below, above := k.zero(), k.zero()
		eachRun(row, true, func(xs []Vec, _ Int) {
			for _, x := range xs {
				k.Compute(intMax, above, above, x)
				k.Compute(intMax, below, below, k.negate(x))
			}
		})
		both := k.op(intMax, k.op(evens, below, above), k.op(odds, below, above))
		both = k.across(intMax, k.op(intMax, both, k.Swap(both, 1)), 4)
		steps := k.op(mul, both, k.constant(1.0/255))
		scale := k.op(atLeast, k.op(add, steps, k.Swap(steps, 2)), k.constant(0x1p-120))
		inverse := k.op(div, k.constant(1), scale)
		zero := k.op(intAdd, k.FloatToInt(k.op(mul, both, inverse), false), k.Splat(k.arg("convertJob_zero")))
		k.StoreParts(inverse, 1, field(terms, "rowTerms_inverse"))
		k.StoreParts(zero, 1, field(terms, "rowTerms_zero"))
		k.StoreParts(k.op(add, scale, k.op(sub, scale, scale)), 1, field(terms, "rowTerms_scale")) // Infinity becomes NaN.
	})

	to := []element{methodBytes: int8s, methodWords: int16s}[m]
	store := k.saturatingStore(to, k.arg("convertJob_saturation"))
	eachRow("dst", func(dst, terms Int) {
		inverse, zero := k.Splat(field(terms, "rowTerms_inverse")), k.Splat(field(terms, "rowTerms_zero"))
		eachRun(k.integer(field(terms, "rowTerms_floats")), to == int8s, func(xs []Vec, col Int) {
			for v, x := range xs {
				xs[v] = k.op(intAdd, k.FloatToInt(k.op(mul, x, inverse), false), zero)
			}
			store(Addr{base: dst, index: col, shift: to.shift()}, xs)
		})
	})
}
