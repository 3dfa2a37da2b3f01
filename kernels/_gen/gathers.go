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
	for bytes := k.width() / growth; bytes > 0; bytes /= 2 {
		if widen && bytes == 2 {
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
					} else {
						v := k.op(xor, k.LoadParts(bytes/4, source), flips)
						if widen {
							v = k.BytesToWords(v)
						}
						k.StoreParts(v, growth*bytes/4, at(to))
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

// quantizeRows turns rows of floats, which are whole vectors, into 8-bit values in the same place.
// It leaves each row's scale and zero point in the rowTerms of b.
func quantizeRows(k *kernel, m method) {
	to := []element{methodBytes: int8s, methodWords: int16s}[m]
	row, terms, cols := k.integer(k.arg("convertJob_a")), k.integer(k.arg("convertJob_b")), k.integer(k.arg("convertJob_cols"))
	eachVector := func(body func(x Vec, col Int)) {
		col := k.integer(0)
		k.repeat(col, less, cols, func() {
			body(k.Load(Addr{base: row, index: col, shift: 2}), col)
			k.Increase(col, k.lanes)
		})
	}
	store := k.saturatingStore(to)
	k.times(k.arg("convertJob_rows"), func() {
		low, high, poison := k.zero(), k.zero(), k.zero()
		eachVector(func(x Vec, _ Int) {
			k.Compute(atMost, low, low, x)
			k.Compute(atLeast, high, high, x)
			k.Compute(or, poison, poison, k.op(sub, x, x))
		})
		low, high = k.across(atMost, low, 1), k.across(atLeast, high, 1)
		step := k.constant(1.0 / 255)
		scale := k.op(atLeast, k.op(sub, k.op(mul, high, step), k.op(mul, low, step)), k.constant(0x1p-120))
		inverse := k.op(div, k.constant(1), scale)
		least := k.FloatToInt(k.op(mul, low, inverse), false)
		k.StoreParts(k.op(add, scale, k.across(or, poison, 1)), 1, field(terms, "rowTerms_scale"))
		k.StoreParts(k.op(intSub, k.Splat(k.arg("convertJob_zero")), least), 1, field(terms, "rowTerms_zero"))
		eachVector(func(x Vec, col Int) {
			store(Addr{base: row, index: col, shift: to.shift()}, []Vec{k.op(intSub, k.FloatToInt(k.op(mul, x, inverse), false), least)})
		})
		k.Increase(row, k.arg("convertJob_a+operand_stride"))
		k.Increase(terms, k.arg("convertJob_b+operand_stride"))
	})
}
