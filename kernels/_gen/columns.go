package main

// invariant computes a value before a loop, or in it where registers are few.
func invariant[T any](k *kernel, compute func() T) func() T {
	if k.vectorRegisters() <= 16 {
		return compute
	}
	held := compute()
	return func() T { return held }
}

// uniform returns the job's field in every lane.
func (k *kernel) uniform(name string) func() Vec {
	return invariant(k, func() Vec { return k.Splat(k.arg("convertJob_" + name)) })
}

// saturatingStore returns a function that adds a zero point to integers, clamps them and
// stores them as elements of a size. Bytes take one, two or four vectors, and other sizes one. Floats are
// only clamped. The kernels package's saturation explains the constants.
func (k *kernel) saturatingStore(e element, saturation Addr) func(to Addr, vs []Vec) {
	constant := func(name string) Vec { return k.Splat(field(saturation.base, saturation.field+"+saturation_"+name)) }
	low, high := constant("low"), constant("high")
	if e == float32s {
		return func(to Addr, vs []Vec) {
			for v, x := range vs {
				k.Store(to.plus(v*k.width()), k.op(atMost, k.op(atLeast, x, low), high))
			}
		}
	}
	zero := constant("zero")
	clamped := func(x Vec) Vec { return k.op(intAdd, k.op(intMin, k.op(intMax, x, low), high), zero) }
	if e == int32s {
		return func(to Addr, vs []Vec) { k.Store(to, clamped(vs[0])) }
	}
	flip, order := constant("flip"), k.PackOrder(e)
	return func(to Addr, vs []Vec) {
		var packed Vec
		if e.shift() == 1 {
			x := clamped(vs[0])
			packed = k.op(packTo16, x, x)
		} else {
			words := func(a, b Vec) Vec { return k.op(add16, k.op(packTo16, a, b), zero) }
			first := words(vs[0], vs[1%len(vs)])
			second := first
			if len(vs) == 4 {
				second = words(vs[2], vs[3])
			}
			packed = k.op(min8, k.op(max8, k.op(packTo8, first, second), low), high)
		}
		packed = k.op(xor, packed, flip)
		if order != 0 {
			packed = k.Permute(0, packed, order)
		}
		k.StoreParts(packed, len(vs)*k.lanes<<e.shift()/4, to)
	}
}

// conversion is a routine that computes each value of a convertJob's dst from those of a and b.
type conversion struct {
	to element
	// from has the elements of a, and of b if there is one.
	from []element
	// terms names the fields to read, if b holds each row's rowTerms instead.
	terms []string
	// wide asks for a loop that takes four vectors at once.
	wide bool
	// prepare runs once for each vector of columns, and what it returns once for each row.
	prepare func(column columnAddress) formula
}

// columnAddress finds the columns at hand in a list of columnConstants, whose values have 1<<shift bytes.
type columnAddress = func(list string, shift int) Addr

// formula makes a vector of results from those of a and b, or of a and the row's terms.
type formula = func(in ...Vec) Vec

// convert takes the columns in strips, so that their constants stay in registers for all the rows.
// A row has at least one vector, and its last one overlaps the one before if it must.
func (k *kernel) convert(c conversion) {
	store, col := k.saturatingStore(c.to, k.arg("convertJob_saturation")), k.integer(0)
	names, elements := []string{"dst", "a", "b"}[:1+len(c.from)], append([]element{c.to}, c.from...)
	if c.terms != nil {
		names = append(names, "b")
	}
	strip := func(vectors int) {
		var values []formula
		lists := map[string]Int{}
		for v := range vectors {
			values = append(values, c.prepare(func(list string, shift int) Addr {
				if lists[list] == 0 {
					lists[list] = k.integer(field(k.integer(k.arg("convertJob_columns")), "columnConstants_"+list))
				}
				return Addr{base: lists[list], index: col, shift: shift, offset: v * k.lanes << shift}
			}))
		}
		var rows []Int
		for i, name := range names {
			rows = append(rows, k.integer(k.arg("convertJob_"+name)))
			if i < len(elements) {
				k.SetAddress(rows[i], Addr{base: rows[i], index: col, shift: elements[i].shift()})
			}
		}
		k.times(k.arg("convertJob_rows"), func() {
			var terms, results []Vec
			for _, term := range c.terms {
				terms = append(terms, k.Splat(field(rows[2], "rowTerms_"+term)))
			}
			for v, value := range values {
				var in []Vec
				for i, e := range c.from {
					in = append(in, k.LoadWidened(at(rows[1+i]).plus(v*k.lanes<<e.shift()), e))
				}
				results = append(results, value(append(in, terms...)...))
			}
			store(at(rows[0]), results)
			for i, name := range names {
				k.Increase(rows[i], k.arg("convertJob_"+name+"+operand_stride"))
			}
		})
	}
	cols := k.arg("convertJob_cols")
	if c.wide && (c.to.shift() == 0 || c.to == float32s) {
		k.advance(col, k.integer(cols, 1-4*k.lanes), 4*k.lanes, func() { strip(4) })
	}
	k.advance(col, cols, k.lanes, func() {
		last := k.integer(cols, -k.lanes)
		k.when(last, less, col, func() { k.Set(col, last) })
		strip(1)
	})
}
