package main

func rowwise(*tier) []routine {
	return []routine{
		{"ReduceAdd", slot("reduce", "Add"), reduce(add)},
		{"ReduceMin", slot("reduce", "Min"), reduce(minimum)},
		{"ReduceMax", slot("reduce", "Max"), reduce(maximum)},
		{"Softmax", "softmax", softmax},
		{"Normalize", "normalize", normalize},
	}
}

func reduce(op operation) func(*kernel) {
	return func(k *kernel) {
		s := k.newSweep()
		s.eachRow([]string{"dst", "a"}, func(rows []Int) {
			k.StoreParts(s.fold(op, unrolled, func(p place) Vec { return k.read(rows[1], p) }), 1, at(rows[0]))
		})
	}
}

func softmax(k *kernel) {
	s := k.newSweep()
	s.eachRow([]string{"dst", "a"}, func(rows []Int) {
		dst, src := rows[0], rows[1]
		// The maximum may miss a NaN, since the sum spreads it.
		top := s.fold(atLeast, 2, func(p place) Vec { return k.read(src, p) })
		// The ragged end stays in a register: a load would wait long for a masked store.
		end := k.zero()
		sum := s.fold(add, 1, func(p place) Vec {
			e := k.decay(k.op(sub, k.read(src, p), top))
			if p.mask != 0 {
				k.Compute(add, end, end, e)
			} else {
				k.write(dst, p, e)
			}
			return e
		})
		scale := k.op(div, k.constant(1), sum)
		s.eachVector(1, func(p place) {
			e := end
			if p.mask == 0 {
				e = k.read(dst, p)
			}
			k.write(dst, p, k.op(mul, e, scale))
		})
	})
}

func normalize(k *kernel) {
	s := k.newSweep()
	count := k.Splat(k.arg("rowJob_count"))
	s.eachRow([]string{"dst", "a"}, func(rows []Int) {
		dst, src := rows[0], rows[1]
		// The mean is counted from the first value, so that equal values leave exactly zero.
		first := k.Splat(at(src))
		shifted := func(p place) Vec { return k.op(sub, k.read(src, p), first) }
		mean := k.op(div, s.fold(add, unrolled, shifted), count)
		centred := func(p place) Vec { return k.op(sub, shifted(p), mean) }
		variance := k.op(div, s.fold(add, unrolled, func(p place) Vec {
			d := centred(p)
			return k.op(mul, d, d)
		}), count)
		scale := k.op(div, k.constant(1), k.Sqrt(k.op(add, variance, k.Splat(k.arg("rowJob_epsilon")))))
		s.eachVector(2, func(p place) { k.write(dst, p, k.op(mul, centred(p), scale)) })
	})
}
