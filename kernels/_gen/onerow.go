package main

import "fmt"

// intPanelBytes is the size of the kernels package's intPanel.
const intPanelBytes = 176

// oneRows lists the routines that take one row of bytes through a run of panels, with the sums in
// registers throughout. One routine serves every kind of sum and scaling, by branches that always go the same way.
func oneRows(t *tier) (routines []routine) {
	for vectors := 1; vectors <= 4; vectors++ {
		if t.intHeights[vectors-1] != nil {
			routines = append(routines, routine{fmt.Sprint("OneRow", vectors), slot("oneRow", vectors), func(k *kernel) {
				r := &oneRow{intTile: intTile{kernel: k, height: 1, vectors: vectors}}
				r.run()
			}})
		}
	}
	return routines
}

type oneRow struct {
	intTile
	plan, table Int
}

func (r *oneRow) run() {
	r.plan, r.table = r.integer(r.arg("oneRowJob_plan")), r.integer(r.arg("oneRowJob_table"))
	r.panel = r.integer(field(r.plan, "oneRowPlan_panels"))
	store := r.saturatingStore(int8s, field(r.plan, "oneRowPlan_saturation"))
	r.times(field(r.plan, "oneRowPlan_count"), func() {
		sums := r.biases()[0]
		depthwise := func(e element, dotInstructions bool) func() { return func() { r.depthwise(sums, e, dotInstructions) } }
		kinds := []func(){func() { r.dense(sums) }, depthwise(int8s, false), depthwise(uint8s, false)}
		if r.arch == "amd64" {
			kinds = append(kinds, depthwise(int8s, true), depthwise(uint8s, true))
		}
		r.choose(field(r.plan, "oneRowPlan_kind"), kinds)

		offset, lists := r.integer(field(r.panel, "intPanel_offset")), r.integer(field(r.plan, "oneRowPlan_columns"))
		var scalings []func()
		for _, prepare := range []func(*kernel, columnAddress) formula{fixedPoint(highNudged), fixedPoint(highSigned), inFloat64, inFloat32} {
			scalings = append(scalings, func() {
				var results []Vec
				starts := map[string]Int{}
				for v, sum := range sums {
					results = append(results, prepare(r.kernel, func(list string, shift int) Addr {
						if starts[list] == 0 {
							starts[list] = r.integer(field(lists, "columnConstants_"+list))
						}
						return Addr{base: starts[list], index: offset, shift: shift - 2, offset: v * r.lanes << shift}
					})(sum))
				}
				store(at(r.integer(r.arg("oneRowJob_dst"), field(r.panel, "intPanel_first"))), results)
			})
		}
		r.choose(field(r.plan, "oneRowPlan_scaling"), scalings)
		r.Increase(r.panel, intPanelBytes)
	})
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

// dense reads each segment where it lies, eight bytes at a time.
func (r *oneRow) dense(sums []Vec) {
	chains, flip := [][]Vec{sums, r.zeros(r.vectors)}, r.Splat(field(r.plan, "oneRowPlan_flip"))
	weights, lengths, slot := r.integer(field(r.panel, "intPanel_weights")), r.integer(field(r.plan, "oneRowPlan_lengths")), r.integer(0)
	r.repeat(slot, less, field(r.plan, "oneRowPlan_tableBytes"), func() {
		input := r.integer(indexed(r.table, slot))
		r.repeat(input, less, r.integer(input, indexed(lengths, slot)), func() {
			for step, chain := range chains {
				x := r.op(xor, r.Splat(at(input).plus(4*step)), flip)
				for v, sum := range chain {
					from := at(weights).plus((step*r.vectors + v) * r.width())
					if m, ok := r.machine.(streamDotter); ok {
						m.DotAddStreamed(sum, x, from)
					} else {
						r.DotAdd(methodBytes, sum, x, r.Load(from))
					}
				}
			}
			r.Increase(weights, len(chains)*r.vectors*r.width())
			r.Increase(input, 4*len(chains))
		})
		r.Increase(slot, 8)
	})
	for v, sum := range sums {
		r.Compute(intAdd, sum, sum, chains[1][v])
	}
}

func (r *oneRow) depthwise(sums []Vec, e element, dotInstructions bool) {
	tap := r.integerTap(e, dotInstructions)
	weights, start, slot := r.integer(field(r.panel, "intPanel_weights")), r.integer(field(r.panel, "intPanel_start")), r.integer(0)
	r.repeat(slot, less, field(r.plan, "oneRowPlan_tableBytes"), func() {
		tap(at(weights))(sums, at(r.integer(indexed(r.table, slot), start)))
		r.Increase(weights, r.vectors*r.lanes)
		r.Increase(slot, 8)
	})
}
