package main

import (
	"fmt"
	"slices"
)

// intPanelBytes is the size of the kernels package's intPanel.
const intPanelBytes = 184

// oneRows lists the routines that take one row of bytes through a run of strips, with the sums in
// registers throughout. One routine serves every kind of sum and scaling, by branches that always go the same way.
func oneRows(t *tier) (routines []routine) {
	define := func(panels, vectors int) {
		routines = append(routines, routine{fmt.Sprint("OneRow", panels*vectors), slot("oneRow", panels*vectors), func(k *kernel) {
			r := &oneRow{intTile: intTile{kernel: k, height: 1, vectors: panels * vectors}, panels: panels}
			r.run()
		}})
	}
	widest := 0
	for vectors := 1; vectors <= 4; vectors++ {
		if t.intHeights[vectors-1] != nil {
			define(1, vectors)
			widest = vectors
		}
	}
	// Narrow panels would each read all the inputs for little work.
	for panels := 2; widest < 4 && panels*widest <= 8; panels *= 2 {
		define(panels, widest)
	}
	return routines
}

type oneRow struct {
	intTile
	// panels is how many make a strip.
	panels int
	plan   Int
}

func (r *oneRow) run() {
	r.plan = r.integer(r.arg("oneRowJob_plan"))
	r.panel = r.integer(field(r.plan, "oneRowPlan_panels"))
	skipper, skips := r.machine.(zeroSkipper)
	if skips = skips && r.vectors*r.lanes == skippingCols; skips {
		r.when(r.integer(field(r.plan, "oneRowPlan_skipping")), notEqual, 0, func() { r.listNonzero(skipper) })
	}
	r.times(field(r.plan, "oneRowPlan_count"), func() {
		sums := r.biases()[0]
		depthwise := func(e element, dotInstructions bool) func() { return func() { r.depthwise(sums, e, dotInstructions) } }
		kinds := []func(){func() { r.bytes(sums) }, func() { r.words(sums) }}
		if r.panels == 1 {
			kinds = append(kinds, depthwise(int8s, false), depthwise(uint8s, false))
		}
		if r.panels == 1 && r.arch == "amd64" {
			kinds = append(kinds, depthwise(int8s, true), depthwise(uint8s, true))
		}
		everyInput := func() { r.choose(field(r.plan, "oneRowPlan_kind"), kinds) }
		if skips {
			r.either(r.integer(field(r.plan, "oneRowPlan_skipping")), notEqual, 0, func() { r.nonzero(skipper, sums) }, everyInput)
		} else {
			everyInput()
		}

		scalings := []func(){func() { r.scaleAlike(sums) }}
		for _, prepare := range []func(*kernel, columnAddress) formula{
			fixedPoint(highNudged), fixedPoint(highSigned), fixedPoint(highTruncated), inFloat64, inFloat32, inQuarters,
		} {
			scalings = append(scalings, func() { r.scale(sums, prepare) })
		}
		r.choose(field(r.plan, "oneRowPlan_scaling"), scalings)
		r.store(sums)
		r.Increase(r.panel, r.panels*intPanelBytes)
	})
}

// scale leaves each result in the register of its sum.
func (r *oneRow) scale(sums []Vec, prepare func(*kernel, columnAddress) formula) {
	offset, lists := r.integer(field(r.panel, "intPanel_offset")), r.integer(field(r.plan, "oneRowPlan_columns"))
	starts := map[string]Int{}
	for v, sum := range sums {
		result := prepare(r.kernel, func(list string, shift int) Addr {
			if starts[list] == 0 {
				starts[list] = r.integer(field(lists, "columnConstants_"+list))
			}
			return Addr{base: starts[list], index: offset, shift: shift - 2, offset: v * r.lanes << shift}
		})(sum)
		r.Move(sum, result)
	}
}

// scaleAlike is scale for one multiplier that serves every column, and so reads no list.
func (r *oneRow) scaleAlike(sums []Vec) {
	constant := func(name string) Vec { return r.Splat(field(r.plan, "oneRowPlan_common+shifter_"+name)) }
	multiplier, half, shift := constant("multiplier"), constant("half"), constant("shift")
	for _, sum := range sums {
		r.Compute(shiftRight, sum, r.op(intAdd, r.MulHigh(sum, [2]Vec{multiplier, multiplier}, highTruncated), half), shift)
	}
}

func (r *oneRow) store(results []Vec) {
	store := r.saturatingStore(int8s, field(r.plan, "oneRowPlan_saturation"))
	to := at(r.integer(r.arg("oneRowJob_dst"), field(r.panel, "intPanel_first")))
	for four := range slices.Chunk(results, 4) {
		store(to, four)
		to = to.plus(4 * r.lanes)
	}
}

// choose runs the case whose index is at an address.
func (k *kernel) choose(index Addr, cases []func()) {
	chosen, done := k.integer(index), k.newLabel("chosen")
	for i, body := range cases[:len(cases)-1] {
		k.when(chosen, equal, i, func() {
			body()
			k.Jump(done)
		})
	}
	cases[len(cases)-1]()
	k.Label(done)
}

// dense runs loop, whose body must call turn with the address of two steps of inputs.
func (r *oneRow) dense(sums []Vec, m method, loop func(turn func(inputs Addr))) {
	chains := [][]Vec{sums, sums}
	if len(sums) <= 4 { // So few sums would wait on themselves.
		chains[1] = r.zeros(len(sums))
	}
	var flip Vec
	if m == methodBytes {
		flip = r.Splat(field(r.plan, "oneRowPlan_flip"))
	}
	var weights []Int
	for panel := range r.panels {
		weights = append(weights, r.integer(field(r.panel, "intPanel_weights").plus(panel*intPanelBytes)))
	}
	perPanel, vectorBytes := r.vectors/r.panels, r.lanes*m.group()
	loop(func(inputs Addr) {
		for step, chain := range chains {
			x := r.Splat(inputs.plus(4 * step))
			if m == methodBytes {
				x = r.op(xor, x, flip)
			}
			for v, sum := range chain {
				r.accumulate(m, sum, x, at(weights[v/perPanel]).plus((step*perPanel+v%perPanel)*vectorBytes))
			}
		}
		for _, panel := range weights {
			r.Increase(panel, len(chains)*perPanel*vectorBytes)
		}
	})
	for v := 0; v < len(sums) && chains[1][v] != sums[v]; v++ {
		r.Compute(intAdd, sums[v], sums[v], chains[1][v])
	}
}

// accumulate takes the same group of inputs in every lane.
func (r *oneRow) accumulate(m method, sum, inputs Vec, weights Addr) {
	if byLanes, ok := r.machine.(laneDotter); ok {
		byLanes.DotAddLane(m, sum, inputs, r.LoadWeights(m, weights), 0)
	} else if m == methodBytes {
		r.machine.(streamDotter).DotAddStreamed(sum, inputs, weights)
	} else {
		r.DotAdd(m, sum, inputs, r.LoadWeights(m, weights))
	}
}

// bytes reads each segment where it lies.
func (r *oneRow) bytes(sums []Vec) {
	r.dense(sums, methodBytes, r.eachEight)
}

// eachEight visits the inputs, eight bytes at a time.
func (r *oneRow) eachEight(visit func(Addr)) {
	lengths, slot := r.integer(field(r.plan, "oneRowPlan_lengths")), r.integer(0)
	r.repeat(slot, less, field(r.plan, "oneRowPlan_tableBytes"), func() {
		input := r.integer(indexed(r.integer(r.arg("oneRowJob_table")), slot))
		r.repeat(input, less, r.integer(input, indexed(lengths, slot)), func() {
			visit(at(input))
			r.Increase(input, 8)
		})
		r.Increase(slot, 8)
	})
}

func (r *oneRow) words(sums []Vec) {
	r.dense(sums, methodWords, func(turn func(Addr)) {
		input := r.integer(r.arg("oneRowJob_inputs"))
		r.repeat(input, less, r.integer(input, field(r.panel, "intPanel_end")), func() {
			turn(at(input))
			r.Increase(input, 8)
		})
	})
}

func (r *oneRow) depthwise(sums []Vec, e element, dotInstructions bool) {
	tap, table := r.integerTap(e, dotInstructions), r.integer(r.arg("oneRowJob_table"))
	weights, start, slot := r.integer(field(r.panel, "intPanel_weights")), r.integer(field(r.panel, "intPanel_start")), r.integer(0)
	r.repeat(slot, less, field(r.plan, "oneRowPlan_tableBytes"), func() {
		tap(at(weights))(sums, at(r.integer(indexed(table, slot), start)))
		r.Increase(weights, r.vectors*r.lanes)
		r.Increase(slot, 8)
	})
}
