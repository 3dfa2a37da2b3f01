package main

import "fmt"

// tinyState matches the constant of that name in the kernels package.
const tinyState = 1e-30

// cellOperands reads and writes one vector of a cell's operands, which are numbered in the order
// of their names. A gate counts in units of the hidden size.
type cellOperands struct {
	read  func(operand, gate int) Vec
	write func(operand int, v Vec)
}

var cellNames = []string{"dst", "a", "b", "c"}

func cells(t *tier) []routine {
	routines := []routine{
		{"LSTM", "lstm", func(k *kernel) { wideCell(k, lstm) }},
		{"GRU", "gru", func(k *kernel) { wideCell(k, gru) }},
	}
	for hidden := 4; hidden < t.lanes; hidden *= 2 {
		routines = append(routines,
			routine{fmt.Sprint("GRU", hidden), slot("narrowGRU", hidden), func(k *kernel) { narrowCell(k, hidden, gru) }})
	}
	return routines
}

func (k *kernel) flush(x Vec) Vec { return k.ifLess(k.abs(x), k.constant(tinyState), k.zero(), x) }

func lstm(k *kernel, o cellOperands) {
	const h, c, gates, cPrev = 0, 1, 2, 3
	added := k.op(mul, k.sigmoid(o.read(gates, 0)), k.tanh(o.read(gates, 3)))
	cell := k.flush(k.fused(added, k.sigmoid(o.read(gates, 2)), o.read(cPrev, 0)))
	output := k.sigmoid(o.read(gates, 1))
	o.write(c, cell)
	o.write(h, k.flush(k.op(mul, output, k.tanh(cell))))
}

func gru(k *kernel, o cellOperands) {
	const h, input, state, hPrev = 0, 1, 2, 3
	gate := func(i int) Vec { return k.sigmoid(k.op(add, o.read(input, i), o.read(state, i))) }
	reset, update := gate(1), gate(0)
	candidate := k.tanh(k.fused(o.read(input, 2), reset, o.read(state, 2)))
	kept := k.op(mul, update, o.read(hPrev, 0))
	o.write(h, k.flush(k.fused(kept, k.op(sub, k.constant(1), update), candidate)))
}

func wideCell(k *kernel, cell func(*kernel, cellOperands)) {
	s := k.newSweep()
	hidden := k.integer(k.arg("rowJob_bytes"))
	s.eachRow(cellNames, func(rows []Int) {
		s.eachVector(1, func(p place) {
			cell(k, cellOperands{
				read: func(operand, gate int) Vec {
					row := rows[operand]
					for range gate {
						row = k.integer(row, hidden)
					}
					return k.read(row, p)
				},
				write: func(operand int, v Vec) { k.write(rows[operand], p, v) },
			})
		})
	})
}

// narrowCell fills a vector with several rows. It needs no masks, which would stall a serial chain
// of steps, and its arithmetic is that of wideCell.
func narrowCell(k *kernel, hidden int, cell func(*kernel, cellOperands)) {
	rows, left := k.operands(cellNames), k.integer(k.arg("rowJob_rows"))
	for _, together := range []int{k.lanes / hidden, 1} {
		addresses := func(operand, gate int) []Addr {
			row := rows[operand]
			list := []Addr{at(row).plus(4 * hidden * gate)}
			for len(list) < together {
				row = k.integer(row, k.stride(cellNames[operand]))
				list = append(list, at(row).plus(4*hidden*gate))
			}
			return list
		}
		k.when(left, notLess, together, func() {
			k.repeat(left, notLess, together, func() {
				cell(k, cellOperands{
					read:  func(operand, gate int) Vec { return k.LoadParts(hidden, addresses(operand, gate)...) },
					write: func(operand int, v Vec) { k.StoreParts(v, hidden, addresses(operand, 0)...) },
				})
				for i, name := range cellNames {
					for range together {
						k.Increase(rows[i], k.stride(name))
					}
				}
				k.Increase(left, -together)
			})
		})
	}
}
