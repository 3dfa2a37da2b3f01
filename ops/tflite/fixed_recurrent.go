package tflite

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/quant/fixed"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// rescaled multiplies x by the rows of several inputs of weights, and takes each input's sums to one
// of scales. An LSTM derives those factors in float32.
func (n *node) rescaled(x *pulse.Wire, p quant.Product, inputs []int, scales []float32, bias ...*pulse.Wire) *pulse.Wire {
	var parts []*pulse.Wire
	for i, input := range inputs {
		w, format := n.shaped(input, 2), n.counts(input)
		factor := format.Scale * p.In.Scale / scales[i]
		parts, p.Factors = append(parts, w), append(p.Factors, slices.Repeat([]float64{float64(factor)}, n.constant(input).Shape[0])...)
	}
	p.Rules = quant.LiteRT
	return n.add(p.MatMul(), slices.Concat([]*pulse.Wire{x, n.transpose(n.joined(parts, 0), 1, 0)}, bias)...)
}

// The intermediates of an integer LSTM give the scales of the gates' sums, and then that of the unprojected result.
const hiddenIntermediate, lstmIntermediates = 4, 5

// gateScale is that of the sums that no layer normalisation follows.
const gateScale = 0x1p-12

func importFixedLSTM(n *node) *pulse.Wire {
	l := n.lstm(1, 18, 20)
	if n.flag("kernel_type") || n.flag("diagonal_recurrent_tensors") || len(n.op.Intermediates) != lstmIntermediates || n.in(0).Type != pulse.Int8 {
		n.fail(fault.Unsupported, "of the integer LSTMs, only that with int8 inputs and int16 gates is supported; convert the model again, to int8")
	}
	normalised, result := l.has(l.norms+forgetGate), l.counts(l.h)
	var ofInput, ofResult []int
	var scales []float32
	var biases []*pulse.Wire
	for _, gate := range l.gates() {
		ofInput, ofResult, biases = append(ofInput, l.weights+gate), append(ofResult, l.recurrent+gate), append(biases, l.shaped(l.biases+gate, 1))
		scales = append(scales, l.sumScale(gate))
	}
	biases = []*pulse.Wire{l.joined(biases, 0)}
	if normalised {
		biases = nil // They follow the normalisation.
	}
	cell := l.fixedCell()
	step := cell.Step()
	return n.overSteps(func(x *pulse.Wire) *pulse.Wire {
		shares := l.rescaled(x, quant.Product{In: l.counts(0), Out: quant.Format{Type: pulse.Int16, Scale: 1}}, ofInput, scales, biases...)
		return l.recur([]*pulse.Wire{shares}, []int{l.h, l.h + 1}, func(rows, states []*pulse.Wire) []*pulse.Wire {
			recurrent := l.rescaled(states[0], quant.Product{In: result, Out: quant.Format{Type: pulse.Int32, Scale: 1}}, ofResult, scales)
			next := l.g.AddAll(step, rows[0], recurrent, states[1])
			l.check()
			if l.has(l.projection) {
				next[0] = l.projected(next[0], cell.Hidden)
			}
			return next
		})
	})
}

func (l lstm) sumScale(gate int) float32 {
	if !l.has(l.norms + forgetGate) {
		return gateScale
	}
	return l.quantised(l.formatOf(l.intermediate(gate))).Scale
}

func (l lstm) fixedCell() fixed.Cell {
	state := l.counts(l.h + 1)
	exponent, whole := fixed.Exponent(state.Scale)
	if !whole {
		l.fail(fault.Unsupported, "the scale of its cell state is %g, and must be a power of two", state.Scale)
	}
	cell := fixed.Cell{Coupled: !l.has(l.weights), Bits: 15 + exponent, Clip: l.clipCount("cell_clip", state), Hidden: l.formatOf(l.intermediate(hiddenIntermediate))}
	if l.has(l.projection) {
		cell.Hidden.Zero = min(-cell.Hidden.Zero, math.MaxInt8) // LiteRT reads it with the other sign.
	}
	for _, gate := range l.gates() {
		g := &cell.Gates[gate]
		if peephole := l.peepholes + min(gate, cellGate); gate != cellGate && l.has(peephole) {
			factor := float32(math.Ldexp(float64(l.counts(peephole).Scale), exponent)) / l.sumScale(gate)
			g.Peephole, g.PeepholeFactor = l.shorts(peephole), quant.NewMultiplier(float64(factor))
		}
		if l.has(l.norms + forgetGate) {
			g.Gains, g.GainScale, g.Biases = l.shorts(l.norms+gate), l.counts(l.norms+gate).Scale, l.constant(l.biases+gate).Ints
		}
	}
	return cell
}

// clipCount returns the bound that an option gives, in counts and rounded down, or 0 for none.
func (n *node) clipCount(option string, f quant.Format) int32 {
	_, most := f.Range()
	if bound := n.float(option); bound > 0 {
		return int32(min(bound/f.Scale, float32(most)))
	}
	return 0
}

// shorts returns a constant input of int16.
func (n *node) shorts(i int) []int16 {
	if n.constant(i).Type != pulse.Int16 {
		n.fail(fault.BadType, "its input %d must be int16", i)
	}
	return pulse.Elements[int16](n.constant(i))
}

func (l lstm) projected(hidden *pulse.Wire, format quant.Format) *pulse.Wire {
	p := quant.Product{In: format, Out: l.counts(l.h)}
	if bound := l.clipCount("proj_clip", l.countsOut()); bound > 0 {
		p.Clamp, p.Min, p.Max = true, -bound, bound
	}
	var bias []*pulse.Wire
	if l.has(l.projection + 1) {
		bias = append(bias, l.in(l.projection+1))
	}
	return l.rescaled(hidden, p, []int{l.projection}, []float32{p.Out.Scale}, bias...)
}

// importFixedSVDF applies no activation: the output's range stands for it.
func importFixedSVDF(n *node) *pulse.Wire {
	const features, taps, bias, state = 1, 2, 3, 4
	memory := quant.Format{Type: n.counts(state).Type, Scale: n.counts(state).Scale}
	if memory.Type != pulse.Int16 {
		n.fail(fault.Unsupported, "its state is %v, and only int16 is supported", memory.Type)
	}
	p := quant.Product{In: n.counts(0), Out: memory, Rules: quant.LiteRT}
	p.Factors = []float64{float64(p.In.Scale) * float64(n.counts(features).Scale) / float64(memory.Scale)}
	newest := n.add(p.MatMul(), n.shaped(0, 2), n.transpose(n.shaped(features, 2), 1, 0))
	history := n.shiftedIn(state, newest, n.shaped(taps, 2).Shape[1])
	// The filters of one unit lie side by side, so their taps make one long filter.
	units := history.Shape[1].Div(max(n.int("rank"), 1))
	offsets := n.filled(n.cast(n.integer(0), pulse.Int32), []pulse.Dim{units})
	if n.has(bias) {
		offsets = n.in(bias)
	}
	filter := fixed.FilterMemory(float64(memory.Scale)*float64(n.counts(taps).Scale)/float64(n.countsOut().Scale), n.countsOut())
	return n.add(filter, n.reshape(history, history.Shape[0], units, sym.Unknown()), n.reshape(n.in(taps), units, sym.Unknown()), offsets)
}
