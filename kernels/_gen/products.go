package main

import "fmt"

// tile makes height rows of one panel at a time, for as long as that many rows remain. The order
// of its sums depends on its layout and vectors, never on its height.
type tile struct {
	*kernel
	height, vectors int
	// lastLanes is how many lanes the last vector of a row holds, when the panel has no mask.
	lastLanes int
}

func products(t *tier) (routines []routine) {
	define := func(layout string, vectors int, heights []int, sums func(*tile) [][]Vec) {
		for _, height := range heights {
			entry := slot("tiles", "layout"+layout, vectors, height)
			routines = append(routines, routine{fmt.Sprintf("%s%dx%d", layout, height, vectors), entry, func(k *kernel) {
				(&tile{k, height, vectors, k.lanes}).run(sums)
			}})
		}
	}
	_, pairs := t.newMachine(t).(pairSplatter)
	for vectors := 1; vectors <= 4; vectors++ {
		define("Dense", vectors, t.heights[vectors-1], (*tile).dense)
		if pairs && vectors%2 == 1 {
			define("Paired", vectors, t.heights[vectors-1], (*tile).paired)
		}
		define("Depthwise", vectors, []int{1, min(4, (t.vectorRegisters()-6)/vectors)}, (*tile).depthwise)
		define("Dot", vectors, []int{1}, (*tile).dot)
	}
	return routines
}

func (t *tile) run(sums func(*tile) [][]Vec) {
	loop := t.newLabel("rows")
	t.Label(loop)
	t.finish(sums(t))
	row := t.integer(t.arg("productJob_row"), t.height)
	t.StoreInt(t.arg("productJob_row"), row)
	t.Increase(row, t.height-1)
	t.Branch(row, less, t.arg("productJob_end"), loop)
}

func (t *tile) panel() Int { return t.integer(t.arg("productJob_panel")) }

// firstRow returns the address of the tile's first row in one of the job's operands.
func (t *tile) firstRow(operand string) Int {
	row := t.integer(t.arg("productJob_row"))
	t.Multiply(row, t.arg("productJob_"+operand+"+operand_stride"))
	t.Increase(row, t.arg("productJob_"+operand))
	return row
}

// biases starts each row's sums from the panel's bias.
func (t *tile) biases() [][]Vec {
	bias := t.integer(field(t.panel(), "panel_bias"))
	sums := make([][]Vec, t.height)
	for r := range sums {
		for v := range t.vectors {
			sums[r] = append(sums[r], t.Load(at(bias).plus(v*t.width())))
		}
	}
	return sums
}

// input is the state of a walk along one segment.
type input struct {
	rows                    []Int
	weights, segment, index Int
}

func (in input) at(row, offset int) Addr { return indexed(in.rows[row], in.index).plus(offset) }

func (t *tile) eachSegment(body func(input)) {
	panel := t.panel()
	in := input{weights: t.integer(field(panel, "panel_weights")), segment: t.integer(field(panel, "panel_segments"))}
	table := t.firstRow("src")
	slot := t.integer(field(in.segment, "segment_slot"))
	t.repeat(slot, notLess, 0, func() {
		for r := range t.height {
			if r > 0 {
				t.Increase(slot, t.arg("productJob_src+operand_stride"))
			}
			in.rows = append(in.rows, t.integer(indexed(table, slot)))
		}
		in.index = t.integer(field(in.segment, "segment_start"))
		body(in)
		t.Set(slot, field(in.segment, "segment__size+segment_slot"))
		t.Increase(in.segment, segmentBytes)
	})
}

// segmentBytes is the size of the kernels package's segment.
const segmentBytes = 40

// prefetchAhead is how many bytes ahead of the multiplications a tall tile asks for its weights.
const prefetchAhead = 1024

// outer adds the outer product of a factor for each row and the weights at an offset. It holds
// the shorter of the two in registers.
func (t *tile) outer(sums [][]Vec, weights Addr, factor func(row int) Vec) {
	weight := func(v int) Vec {
		from := weights.plus(v * t.width())
		if p, ok := t.machine.(prefetcher); ok && t.height*t.vectors >= 3*t.lanes/2 && from.offset%64 == 0 {
			p.Prefetch(from.plus(prefetchAhead))
		}
		return t.Load(from)
	}
	var held []Vec
	if t.height < t.vectors {
		for r := range t.height {
			held = append(held, factor(r))
		}
		for v := range t.vectors {
			w := weight(v)
			for r, x := range held {
				t.fused(sums[r][v], w, x)
			}
		}
		return
	}
	for v := range t.vectors {
		held = append(held, weight(v))
	}
	for r := range t.height {
		x := factor(r)
		for v, w := range held {
			t.fused(sums[r][v], w, x)
		}
	}
}

func (t *tile) dense() [][]Vec {
	// A lone vector would wait on its own sum, so odd inputs get a second one.
	chains := [][][]Vec{t.biases()}
	if t.vectors == 1 {
		chains = append(chains, nil)
		for range t.height {
			chains[1] = append(chains[1], t.zeros(1))
		}
	}
	step := t.vectors * t.width()
	t.eachSegment(func(in input) {
		splatted := func(inputs int) {
			for i := range inputs {
				t.outer(chains[i%len(chains)], at(in.weights).plus(i*step), func(r int) Vec { return t.Splat(in.at(r, 4*i)) })
			}
			t.Increase(in.weights, inputs*step)
		}
		if m, ok := t.machine.(laneMultiplier); ok {
			t.advance(in.index, field(in.segment, "segment_bulk"), t.width(), func() { t.byLanes(m, chains, in) })
		} else {
			t.advance(in.index, field(in.segment, "segment_bulk"), 8, func() { splatted(2) })
		}
		t.advance(in.index, field(in.segment, "segment_end"), 4, func() { splatted(1) })
	})
	for _, chain := range chains[1:] {
		for r, sums := range chains[0] {
			t.Compute(add, sums[0], sums[0], chain[r][0])
		}
	}
	return chains[0]
}

// byLanes consumes a whole vector of each row.
func (t *tile) byLanes(m laneMultiplier, chains [][][]Vec, in input) {
	var factors []Vec
	for r := range t.height {
		factors = append(factors, t.Load(in.at(r, 0)))
	}
	for lane := range t.lanes {
		for v := range t.vectors {
			w := t.Load(at(in.weights).plus((lane*t.vectors + v) * t.width()))
			for r, x := range factors {
				m.MulAddLane(chains[lane%len(chains)][r][v], w, x, lane)
			}
		}
	}
	t.Increase(in.weights, t.lanes*t.vectors*t.width())
}

// paired gives each column two lanes, for even and odd inputs, so that half a vector of columns
// wastes nothing.
func (t *tile) paired() [][]Vec {
	m, sums := t.machine.(pairSplatter), t.biases()
	t.eachSegment(func(in input) {
		step := func(splat func(Addr) Vec) {
			t.outer(sums, at(in.weights), func(r int) Vec { return splat(in.at(r, 0)) })
			t.Increase(in.weights, t.vectors*t.width())
		}
		t.advance(in.index, field(in.segment, "segment_bulk"), 8, func() { step(m.SplatPair) })
		t.when(in.index, less, field(in.segment, "segment_end"), func() { step(m.SplatEven) })
	})
	for r, row := range sums {
		sums[r] = nil
		for v := 0; v < len(row); v += 2 {
			even, odd := t.Unzip(row[v], row[min(v+1, len(row)-1)])
			sums[r] = append(sums[r], t.op(add, even, odd))
		}
	}
	t.lastLanes = t.lanes / 2
	return sums
}

func (t *tile) depthwise() [][]Vec {
	sums := t.biases()
	t.byMask(func(last Mask) {
		t.eachSegment(func(in input) {
			for v := range t.vectors {
				w, mask := t.Load(at(in.weights).plus(v*t.width())), Mask(0)
				if v == t.vectors-1 {
					mask = last
				}
				for r := range t.height {
					t.fused(sums[r][v], w, t.load(in.at(r, v*t.width()), mask))
				}
			}
			t.Increase(in.weights, t.vectors*t.width())
		})
	})
	return sums
}

// dot runs its lanes along the input, and has a vector for each column.
func (t *tile) dot() [][]Vec {
	chains := make([][]Vec, t.vectors)
	for c := range chains {
		chains[c] = t.zeros(max(2, unrolled/t.vectors))
	}
	t.eachSegment(func(in input) {
		step := func(count int, mask Mask) {
			for i := range count {
				x := t.load(in.at(0, i*t.width()), mask)
				for c, sums := range chains {
					t.fused(sums[i%len(sums)], x, t.Load(at(in.weights).plus((i*t.vectors+c)*t.width())))
				}
			}
			t.Increase(in.weights, count*t.vectors*t.width())
		}
		t.advance(in.index, field(in.segment, "segment_bulk"), unrolled*t.width(), func() { step(unrolled, 0) })
		t.advance(in.index, field(in.segment, "segment_end"), t.width(), func() { step(1, 0) })
		tail := field(in.segment, "segment_tail")
		t.when(t.integer(tail), notEqual, 0, func() { step(1, t.LoadMask(tail)) })
	})
	var columns []Vec
	for _, sums := range chains {
		columns = append(columns, t.combine(add, sums))
	}
	t.lastLanes = 4
	if t.vectors == 1 {
		t.lastLanes = 1
	}
	return [][]Vec{{t.op(add, t.totals(columns...), t.Load(at(t.integer(field(t.panel(), "panel_bias")))))}}
}
