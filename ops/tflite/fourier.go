package tflite

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importRFFT(n *node) []*value {
	x, lengths := n.in(0), listing(n, n.ints(1), 2)
	rows := n.axis(-2, len(x.Shape))
	for i, length := range lengths {
		size, fixed := x.Shape[rows+i].Int()
		if !fixed {
			n.fail(fault.Unbounded, "it transforms the whole time axis; run the model on fixed windows instead, with --window N --hop H")
		} else if size != length {
			x = n.add(tensor.Pad(rows+i, zero, sym.Const(length-size), tensor.PadConstant), x)
		}
	}
	spectrum := n.add(tensor.DFT(lengths[1], false, true), n.add(tensor.Unsqueeze(-1), x))
	if lengths[0] > 1 {
		columns := n.add(tensor.DFT(lengths[0], false, false), n.add(tensor.MoveAxis(rows, rows+1), spectrum))
		spectrum = n.add(tensor.MoveAxis(rows+1, rows), columns)
	}
	return []*value{{Wire: n.pick(spectrum, rows+2, 0), imaginary: n.pick(spectrum, rows+2, 1)}}
}

func (n *node) complex(i int) *value {
	if n.value(i).imaginary == nil {
		n.fail(fault.BadType, "its input %d must be complex", i)
	}
	return n.values[i]
}

func importComplexAbs(n *node) []*value {
	z := n.complex(0)
	return []*value{{Wire: n.apply("Sqrt", n.apply("Add", n.squared(z.Wire), n.squared(z.imaginary)))}}
}

// partwise lists the operators that treat the real and the imaginary parts alike, and each by itself.
var partwise = []string{
	"ADD", "BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "GATHER", "PACK", "PAD", "RESHAPE", "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V",
	"SQUEEZE", "STRIDED_SLICE", "SUB", "TILE", "TRANSPOSE", "UNPACK",
}

// onComplex converts a node that has complex inputs.
func (n *node) onComplex() (results []*value) {
	on := func(part func(v *value) *pulse.Wire) []*pulse.Wire {
		plain := *n
		plain.values = slices.Clone(n.values)
		for i, v := range n.values {
			if v != nil && v.imaginary != nil {
				plain.values[i] = &value{Wire: part(v)}
			}
		}
		return plain.wires()
	}
	realPart, imaginaryPart := func(v *value) *pulse.Wire { return v.Wire }, func(v *value) *pulse.Wire { return v.imaginary }
	switch name := n.op.Name; {
	case name == "SHAPE", name == "RANK", name == "CAST":
		return []*value{{Wire: on(realPart)[0]}}
	case name == "MUL":
		a, b := n.complex(0), n.complex(1)
		return []*value{{
			Wire:      n.apply("Sub", n.apply("Mul", a.Wire, b.Wire), n.apply("Mul", a.imaginary, b.imaginary)),
			imaginary: n.apply("Add", n.apply("Mul", a.Wire, b.imaginary), n.apply("Mul", a.imaginary, b.Wire)),
		}}
	case !slices.Contains(partwise, name):
		n.fail(fault.Unsupported, "it is not supported on complex numbers; take their real and imaginary parts first")
	}
	imaginary := on(imaginaryPart)
	for i, w := range on(realPart) {
		results = append(results, &value{Wire: w, imaginary: imaginary[i]})
	}
	return results
}
