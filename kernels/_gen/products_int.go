package main

import (
	"fmt"
	"slices"
)

// intTile makes the sums of height rows of one intPanel at a time, for as long as that many rows remain.
type intTile struct {
	*kernel
	height, vectors int
	panel           Int
	// widened says that the job has a copy of the panel's weights as words.
	widened bool
}

func intProducts(t *tier) (routines []routine) {
	for m, heights := range [][4][]int{t.intHeights, t.intHeights, t.widenedHeights} {
		m := method(m)
		for vectors := 1; vectors <= 4; vectors++ {
			for _, height := range heights[vectors-1] {
				routines = append(routines, routine{fmt.Sprintf("%vDense%dx%d", m, height, vectors), slot("intTiles", m.constant(), vectors, height), func(k *kernel) {
					(&intTile{kernel: k, height: height, vectors: vectors}).run(func(t *intTile) [][]Vec { return t.dense(m) })
				}})
			}
		}
		if m != methodFloats {
			routines = append(routines, routine{fmt.Sprint(m, "Dot"), slot("intDot", m.constant()), func(k *kernel) {
				(&intTile{kernel: k, height: 1}).run(func(t *intTile) [][]Vec { return t.dot(m) })
			}})
		}
	}
	return append(routines, widenedProducts(t)...)
}

// widenedProducts lists the routine that copies a panel's weights as words, and the largest tile for such a copy.
func widenedProducts(t *tier) []routine {
	if t.lanes == 16 { // Its tile would wait for twice the bytes from L2.
		return nil
	}
	vectors := len(t.intHeights)
	for t.intHeights[vectors-1] == nil {
		vectors--
	}
	height := slices.Max(t.intHeights[vectors-1])
	return []routine{{"WidenWeights", "widenWeights", func(k *kernel) {
		panel := k.integer(k.arg("intJob_panel"))
		from, to := k.integer(field(panel, "intPanel_weights")), k.integer(k.arg("intJob_widened"))
		k.repeat(from, less, k.integer(from, field(panel, "intPanel_weights").plus(8)), func() {
			for v := range vectors {
				k.Store(at(to).plus(v*k.width()), k.LoadWeights(methodWords, at(from).plus(v*k.width()/2)))
			}
			k.Increase(from, vectors*k.width()/2)
			k.Increase(to, vectors*k.width())
		})
	}}, {fmt.Sprintf("WidenedDense%dx%d", height, vectors), slot("widenedTile", vectors), func(k *kernel) {
		(&intTile{kernel: k, height: height, vectors: vectors, widened: true}).run(func(t *intTile) [][]Vec { return t.dense(methodWords) })
	}}}
}

func intDepthwise(t *tier) (routines []routine) {
	define := func(name, field string, e element, dotInstructions bool) {
		for vectors := 1; vectors <= 4; vectors++ {
			if t.intHeights[vectors-1] == nil {
				continue
			}
			for _, height := range []int{1, 4} {
				routines = append(routines, routine{fmt.Sprintf("%v%s%dx%d", e, name, height, vectors), slot(field, e, vectors, height), func(k *kernel) {
					(&intTile{kernel: k, height: height, vectors: vectors}).run(func(t *intTile) [][]Vec { return t.depthwise(e, dotInstructions) })
				}})
			}
		}
	}
	for _, e := range []element{int8s, uint8s, int16s, float32s} {
		define("Depthwise", "intDepthwise", e, false)
		if t.arch == "amd64" && e < int16s {
			define("DepthwiseVNNI", "dotDepthwise", e, true)
		}
	}
	return routines
}

// run stores one lane of each row if the tile has no vectors.
func (t *intTile) run(sums func(*intTile) [][]Vec) {
	t.panel = t.integer(t.arg("intJob_panel"))
	loop := t.newLabel("rows")
	t.Label(loop)
	rows := sums(t)
	to, stride := t.firstRow("sums"), t.integer(t.arg("intJob_sums+operand_stride"))
	t.Increase(to, field(t.panel, "intPanel_offset"))
	for r, row := range rows {
		if r > 0 {
			t.Increase(to, stride)
		}
		for v, sum := range row {
			if t.vectors == 0 {
				t.StoreParts(sum, 1, at(to))
			} else {
				t.Store(at(to).plus(v*t.width()), sum)
			}
		}
	}
	row := t.integer(t.arg("intJob_row"), t.height)
	t.StoreInt(t.arg("intJob_row"), row)
	t.Increase(row, t.height-1)
	t.Branch(row, less, t.arg("intJob_end"), loop)
}

func (t *intTile) firstRow(operand string) Int {
	row := t.integer(t.arg("intJob_row"))
	t.Multiply(row, t.arg("intJob_"+operand+"+operand_stride"))
	t.Increase(row, t.arg("intJob_"+operand))
	return row
}

func (t *intTile) biases() [][]Vec {
	bias, sums := t.integer(field(t.panel, "intPanel_bias")), make([][]Vec, t.height)
	for v := range t.vectors {
		sums[0] = append(sums[0], t.Load(at(bias).plus(v*t.width())))
		for r := 1; r < t.height; r++ {
			sums[r] = append(sums[r], t.Copy(sums[0][v]))
		}
	}
	return sums
}

// floatWeights returns a function that widens one vector of weights, less their zero points.
func (t *intTile) floatWeights() func(from Addr, v int) Vec {
	address := t.integer(field(t.panel, "intPanel_zeros"))
	load, minus, toFloat := func(from Addr) Vec { return t.LoadWidened(from, uint8s) }, intSub, t.IntToFloat
	if m, ok := t.machine.(byteFloater); ok {
		load, minus, toFloat = m.OffsetFloats(), sub, func(w Vec) Vec { return w }
	}
	var zeros []func() Vec
	for v := range t.vectors {
		zeros = append(zeros, invariant(t.kernel, func() Vec { return load(at(address).plus(v * t.lanes)) }))
	}
	return func(from Addr, v int) Vec {
		w := load(from)
		t.Compute(minus, w, w, zeros[v]())
		return toFloat(w)
	}
}

func (t *intTile) dense(m method) [][]Vec {
	byLanes, _ := t.machine.(laneDotter)
	var inputs []Vec
	if byLanes != nil {
		inputs = t.zeros(t.height) // Before the sums, to get the first registers.
	}
	// Few sums would wait on themselves, so odd steps get a second set. The order of a sum of floats
	// must not depend on the height.
	chains, join := [][][]Vec{t.biases()}, intAdd
	if m == methodFloats && t.vectors <= 2 || m != methodFloats && t.height*t.vectors <= 4 {
		chains = append(chains, nil)
		for range t.height {
			chains[1] = append(chains[1], t.zeros(t.vectors))
		}
	}
	load := func(from Addr, _ int) Vec { return t.LoadWeights(m, from) }
	accumulate := func(sum, x, w Vec) { t.DotAdd(m, sum, x, w) }
	if m == methodFloats {
		load, join, accumulate = t.floatWeights(), add, func(sum, x, w Vec) { t.fused(sum, w, x) }
	}
	rows := []Int{t.firstRow("inputs")}
	for r := 1; r < t.height; r++ {
		rows = append(rows, t.integer(rows[r-1], t.arg("intJob_inputs+operand_stride")))
	}
	source, vectorBytes := field(t.panel, "intPanel_weights"), t.lanes*m.group()
	if t.widened {
		source, vectorBytes, load = t.arg("intJob_widened"), t.width(), func(from Addr, _ int) Vec { return t.Load(from) }
	}
	weights, index := t.integer(source), t.integer(field(t.panel, "intPanel_start"))
	weight := func(step, v int) Vec { return load(at(weights).plus((step*t.vectors+v)*vectorBytes), v) }
	steps := 2 // as the kernels package's denseUnroll
	if byLanes != nil {
		steps = t.lanes
	}
	t.lookAhead(m, index, func(prefetch func(offset int)) {
		for r, x := range inputs {
			byLanes.LoadInto(x, indexed(rows[r], index))
		}
		for step := range steps {
			var held []Vec
			for v := range t.vectors {
				prefetch((step*t.vectors + v) * t.lanes * m.group())
				held = append(held, weight(step, v))
			}
			for r, sums := range chains[step%len(chains)] {
				if byLanes != nil {
					for v, w := range held {
						byLanes.DotAddLane(m, sums[v], inputs[r], w, step)
					}
					continue
				}
				x := t.Splat(indexed(rows[r], index).plus(4 * step))
				for v, w := range held {
					accumulate(sums[v], x, w)
				}
			}
		}
		t.Increase(weights, steps*t.vectors*vectorBytes)
		t.Increase(index, 4*steps)
	})
	for _, chain := range chains[1:] {
		for r, sums := range chains[0] {
			for v, sum := range sums {
				t.Compute(join, sum, sum, chain[r][v])
			}
		}
	}
	return chains[0]
}

// lookAhead repeats a dense tile's steps. If the job asks, each cache line of weights that they read prefetches
// a part of a later one. The tiles of a panel thus share the work of drawing the next into L2.
func (t *intTile) lookAhead(m method, index Int, steps func(prefetch func(offset int))) {
	loop := func(prefetch func(offset int)) {
		t.repeat(index, less, field(t.panel, "intPanel_end"), func() { steps(prefetch) })
	}
	p, prefetches := t.machine.(prefetcher)
	if !prefetches || m == methodFloats || t.vectors < t.vectorRegisters()/8 {
		loop(func(int) {})
		return
	}
	pace := t.integer(t.arg("intJob_pace"))
	t.either(pace, notEqual, 0, func() {
		ahead := t.integer(t.arg("intJob_ahead"))
		loop(func(offset int) {
			if offset%64 == 0 {
				p.PrefetchFar(at(ahead))
				t.Increase(ahead, pace)
			}
		})
		t.StoreInt(t.arg("intJob_ahead"), ahead)
	}, func() { loop(func(int) {}) })
}

// dot runs its lanes along the input, for one column.
func (t *intTile) dot(m method) [][]Vec {
	sum, row := t.zero(), t.firstRow("inputs")
	weights, index := t.integer(field(t.panel, "intPanel_weights")), t.integer(field(t.panel, "intPanel_start"))
	t.repeat(index, less, field(t.panel, "intPanel_end"), func() {
		t.DotAdd(m, sum, t.Load(indexed(row, index)), t.LoadWeights(m, at(weights)))
		t.Increase(weights, t.lanes*m.group())
		t.Increase(index, t.width())
	})
	return [][]Vec{{t.op(intAdd, t.across(intAdd, sum, 1), t.Splat(at(t.integer(field(t.panel, "intPanel_bias")))))}}
}

// depthwise reads its inputs through the table.
func (t *intTile) depthwise(e element, dotInstructions bool) [][]Vec {
	sums := t.biases()
	var tap tapReader
	if e == float32s {
		tap = t.floatTap()
	} else {
		tap = t.integerTap(e, dotInstructions)
	}
	tables := []Int{t.firstRow("table")}
	stride := t.integer(t.arg("intJob_table+operand_stride"))
	for r := 1; r < t.height; r++ {
		tables = append(tables, t.integer(tables[r-1], stride))
	}
	weights, start, slot := t.integer(field(t.panel, "intPanel_weights")), t.integer(field(t.panel, "intPanel_start")), t.integer(0)
	t.repeat(slot, less, stride, func() {
		accumulate := tap(at(weights))
		for r, table := range tables {
			accumulate(sums[r], at(t.integer(indexed(table, slot), start)))
		}
		t.Increase(weights, t.vectors*t.lanes)
		t.Increase(slot, 8)
	})
	return sums
}

// tapReader loads one tap's weights. What it returns adds their products with one row's inputs to its sums.
type tapReader = func(weights Addr) (accumulate func(sums []Vec, from Addr))

func (t *intTile) floatTap() tapReader {
	load := t.floatWeights()
	return func(weights Addr) func([]Vec, Addr) {
		var held []Vec
		for v := range t.vectors {
			held = append(held, load(weights.plus(v*t.lanes), v))
		}
		return func(sums []Vec, from Addr) {
			for v, w := range held {
				t.fused(sums[v], w, t.Load(from.plus(v*t.width())))
			}
		}
	}
}

func (t *intTile) integerTap(e element, dotInstructions bool) tapReader {
	zeros := t.LoadColumnBytes(at(t.integer(field(t.panel, "intPanel_zeros"))), t.vectors)
	return func(weights Addr) func([]Vec, Addr) {
		held := t.LoadColumnBytes(weights, t.vectors)
		for i, w := range held {
			held[i] = t.ColumnDifference(w, zeros[i])
		}
		return func(sums []Vec, from Addr) { t.MulAddColumns(sums, held, from, e, dotInstructions) }
	}
}
