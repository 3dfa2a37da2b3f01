package main

import (
	"fmt"
	"slices"
)

// tile makes height rows of one panel at a time, for as long as that many rows remain. The order
// of its sums depends on its layout and vectors, never on its height.
type tile struct {
	*kernel
	height, vectors int
	// lastLanes is how many lanes the last vector of a row holds, when the panel has no mask.
	lastLanes int
	panel     Int
}

func products(t *tier) (routines []routine) {
	define := func(layout string, vectors int, heights []int, sums func(*tile) [][]Vec) {
		for _, height := range heights {
			entry := slot("tiles", "layout"+layout, vectors, height)
			routines = append(routines, routine{fmt.Sprintf("%s%dx%d", layout, height, vectors), entry, func(k *kernel) {
				(&tile{kernel: k, height: height, vectors: vectors, lastLanes: k.lanes}).run(sums)
			}})
		}
	}
	_, pairs := t.newMachine(t).(pairSplatter)
	for vectors := 1; vectors <= 4; vectors++ {
		define("Dense", vectors, t.heights[vectors-1], (*tile).dense)
		if pairs && vectors < 4 {
			define("Paired", vectors, t.heights[vectors-1], (*tile).paired)
		}
		define("Depthwise", vectors, []int{1, min(4, (t.vectorRegisters()-6)/vectors)}, (*tile).depthwise)
		define("Dot", vectors, slices.Compact([]int{1, 4 / vectors}), (*tile).dot)
	}
	routines = append(routines, routine{"Twin1x4", "twin", func(k *kernel) { (&tile{kernel: k, height: 1, vectors: 4, lastLanes: k.lanes}).twin() }})
	return append(routines, routine{"Sparse1x4", "sparse", func(k *kernel) {
		(&tile{kernel: k, height: 1, vectors: 4, lastLanes: k.lanes}).run((*tile).sparse)
	}})
}

func (t *tile) run(sums func(*tile) [][]Vec) {
	loop := t.newLabel("rows")
	t.Label(loop)
	t.loadPanel()
	results := sums(t)
	t.loadPanel()
	t.finish(results)
	row := t.integer(t.arg("productJob_row"), t.height)
	t.StoreInt(t.arg("productJob_row"), row)
	t.Increase(row, t.height-1)
	t.Branch(row, less, t.arg("productJob_end"), loop)
}

// loadPanel is called again after the sums, whose loop has no register to spare for it.
func (t *tile) loadPanel() { t.panel = t.integer(t.arg("productJob_panel")) }

// firstRow returns the address of the tile's first row in one of the job's operands.
func (t *tile) firstRow(operand string) Int {
	row := t.integer(t.arg("productJob_row"))
	t.Multiply(row, t.arg("productJob_"+operand+"+operand_stride"))
	t.Increase(row, t.arg("productJob_"+operand))
	return row
}

// biases starts each row's sums from the panel's bias.
func (t *tile) biases() [][]Vec {
	bias := t.integer(field(t.panel, "panel_bias"))
	sums := make([][]Vec, t.height)
	for v := range t.vectors {
		sums[0] = append(sums[0], t.Load(at(bias).plus(v*t.width())))
		for r := 1; r < t.height; r++ {
			sums[r] = append(sums[r], t.Copy(sums[0][v]))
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

func (t *tile) bulk(in input) Int { return t.integer(field(in.segment, "segment_bulk")) }

func (t *tile) eachSegment(body func(input)) {
	in := input{weights: t.integer(field(t.panel, "panel_weights")), segment: t.integer(field(t.panel, "panel_segments"))}
	table := t.firstRow("src")
	// The index serves first as the offset of each row's address in the table.
	in.index = t.integer(field(in.segment, "segment_slot"))
	t.repeat(in.index, notLess, 0, func() {
		var stride Int
		if t.height > 1 {
			stride = t.integer(t.arg("productJob_src+operand_stride"))
		}
		for r := range t.height {
			if r > 0 {
				t.Increase(in.index, stride)
			}
			in.rows = append(in.rows, t.integer(indexed(table, in.index)))
		}
		t.Set(in.index, field(in.segment, "segment_start"))
		body(in)
		t.Set(in.index, field(in.segment, "segment__size+segment_slot"))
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
		if p, ok := t.machine.(prefetcher); ok && t.height*t.vectors >= t.prefetchFrom && from.offset%64 == 0 {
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

func (t *tile) looksAhead() bool {
	_, ok := t.machine.(prefetcher)
	return ok && t.vectors > 1 && t.height > 1
}

// lookAhead runs a loop that, if the job asks, draws half of the next panel into L2. A matrix too
// large for L2 then arrives while the tiles compute. Successive tiles take alternate halves.
func (t *tile) lookAhead(in input, loop func(bulk any, prefetch func())) {
	if !t.looksAhead() {
		loop(t.bulk(in), func() {})
		return
	}
	ahead := t.integer(t.arg("productJob_ahead"))
	t.either(ahead, notEqual, 0, func() {
		loop(field(in.segment, "segment_bulk"), func() { // No register is left for it.
			for line := range (t.vectors*t.width() + 63) / 64 {
				t.machine.(prefetcher).PrefetchFar(indexed(in.weights, ahead).plus(64 * line))
			}
		})
	}, func() {
		t.Set(ahead, field(in.segment, "segment_bulk"))
		loop(ahead, func() {})
	})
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
		end := field(in.segment, "segment_end")
		if m, ok := t.machine.(laneMultiplier); ok {
			t.advance(in.index, t.bulk(in), t.width(), func() { t.byLanes(m, chains, in) })
			t.advance(in.index, end, 4, func() { splatted(1) })
			return
		}
		t.lookAhead(in, func(bulk any, prefetch func()) {
			t.advance(in.index, bulk, 8, func() {
				prefetch()
				splatted(2)
			})
		})
		t.seldom(in.index, less, end, func() { splatted(1) })
	})
	if t.looksAhead() {
		t.loadPanel()
		other := t.integer(field(t.panel, "panel_aheadSum"))
		t.Decrease(other, t.arg("productJob_ahead"))
		t.StoreInt(t.arg("productJob_ahead"), other)
	}
	for _, chain := range chains[1:] {
		for r, sums := range chains[0] {
			t.Compute(add, sums[0], sums[0], chain[r][0])
		}
	}
	return chains[0]
}

// twin is dense for a lone row of two panels. With one panel's sums, each would wait for its last term.
func (t *tile) twin() {
	t.panel = t.integer(t.arg("productJob_twin"))
	second, weights := t.biases(), t.integer(field(t.panel, "panel_weights"))
	t.loadPanel()
	first := t.biases()
	t.eachSegment(func(in input) {
		t.advance(in.index, t.integer(field(in.segment, "segment_end")), 4, func() {
			x := t.Splat(in.at(0, 0))
			t.outer(first, at(in.weights), func(int) Vec { return x })
			t.outer(second, at(weights), func(int) Vec { return x })
			t.Increase(in.weights, t.vectors*t.width())
			t.Increase(weights, t.vectors*t.width())
		})
	})
	t.finish(first)
	t.panel = t.integer(t.arg("productJob_twin"))
	t.finish(second)
}

// pickBytes is the size of the kernels package's pick.
const pickBytes = 16

// sparse adds what dense does, in the same order, for the job's picks alone.
func (t *tile) sparse() [][]Vec {
	sums, weights := t.biases(), t.integer(field(t.panel, "panel_weights"))
	pick, left := t.integer(t.arg("productJob_picks")), t.integer(t.arg("productJob_picked"))
	t.when(left, notEqual, 0, func() {
		t.times(left, func() {
			t.outer(sums, at(t.integer(weights, field(pick, "pick_offset"))), func(int) Vec { return t.Splat(field(pick, "pick_value")) })
			t.Increase(pick, pickBytes)
		})
	})
	return sums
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
// wastes nothing. It also halves the broadcasts, of which Ice Lake does only one a cycle.
func (t *tile) paired() [][]Vec {
	m, sums := t.machine.(pairSplatter), t.biases()
	t.eachSegment(func(in input) {
		step := func(splat func(Addr) Vec) {
			t.outer(sums, at(in.weights), func(r int) Vec { return splat(in.at(r, 0)) })
			t.Increase(in.weights, t.vectors*t.width())
		}
		t.advance(in.index, t.bulk(in), 8, func() { step(m.SplatPair) })
		t.seldom(in.index, less, field(in.segment, "segment_end"), func() { step(m.SplatEven) })
	})
	for r, row := range sums {
		sums[r] = nil
		for v := 0; v < len(row); v += 2 {
			// The weights are packed so that adding neighbours leaves the columns in order.
			var other Vec
			if v+1 < len(row) {
				other = row[v+1]
			} else {
				other = t.Swap(row[v], t.lanes/2)
			}
			sums[r] = append(sums[r], t.addPairs(row[v], other))
		}
	}
	if t.vectors%2 == 1 {
		t.lastLanes = t.lanes / 2
	}
	return sums
}

func (t *tile) depthwise() [][]Vec {
	sums := t.biases()
	t.byMask(func(last Mask) {
		t.eachSegment(func(in input) {
			if t.arch == "arm64" { // There an index costs an addition for each load.
				for _, row := range in.rows {
					t.Increase(row, in.index)
				}
				in.index = 0
			}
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
	// chains holds the two partial sums of each column of each row.
	chains, biasAddress := make([][]Vec, t.height*t.vectors), t.integer(field(t.panel, "panel_bias"))
	for i := range chains {
		chains[i] = t.zeros(2)
	}
	t.eachSegment(func(in input) {
		step := func(count int, mask Mask) {
			for i := range count {
				var weights []Vec
				for c := range t.vectors {
					weights = append(weights, t.Load(at(in.weights).plus((i*t.vectors+c)*t.width())))
				}
				for r := range t.height {
					x := t.load(in.at(r, i*t.width()), mask)
					for c, w := range weights {
						t.fused(chains[r*t.vectors+c][i], x, w)
					}
				}
			}
			t.Increase(in.weights, count*t.vectors*t.width())
		}
		t.advance(in.index, t.bulk(in), 2*t.width(), func() { step(2, 0) })
		t.seldom(in.index, less, field(in.segment, "segment_end"), func() {
			step(1, 0)
			t.Increase(in.index, t.width())
		})
		tail := field(in.segment, "segment_tail")
		t.seldom(t.integer(tail), notEqual, 0, func() { step(1, t.LoadMask(tail)) })
	})
	var outputs []Vec
	for _, sums := range chains {
		outputs = append(outputs, t.combine(add, sums))
	}
	// A tile has at most four outputs, so that one reduction serves all its rows.
	totals, bias := t.totals(outputs...), t.Load(at(biasAddress))
	rows := []Vec{totals}
	for distance := t.vectors; len(rows) < t.height; distance *= 2 {
		for _, v := range rows {
			rows = append(rows, t.Swap(v, distance))
		}
	}
	var sums [][]Vec
	for _, v := range rows {
		sums = append(sums, []Vec{t.op(add, v, bias)})
	}
	t.lastLanes = t.vectors
	if t.vectors == 3 {
		t.lastLanes = 4 // It always has a mask.
	}
	return sums
}
