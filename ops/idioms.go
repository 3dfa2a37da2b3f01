package ops

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// shareEqualNodes computes once what an exporter has written twice.
func shareEqualNodes(g *pulse.Graph) (*pulse.Graph, error) {
	seen := map[string][]*pulse.Node{}
	g.Rewrite(func(n *pulse.Node) (patches []pulse.Patch) {
		_, stateless := n.Op.(pulsing.Separable)
		if _, reshapes := n.Op.(reshape); !stateless && !reshapes && !pulsing.Stateless(n.Op) && !pulsing.SameQueue(n.Op, n.Op) {
			return nil
		}
		key := n.Op.Name() + n.Outputs[0].Type.String() + fmt.Sprint(n.Outputs[0].Shape)
		if text, ok := n.Op.(fmt.Stringer); ok {
			key += text.String()
		}
		for _, in := range n.Inputs {
			switch {
			case in.Value == nil:
				key += fmt.Sprintf(" %p", in)
			case in.Value.Len() == 1:
				key += in.Value.String()
			default:
				key += fmt.Sprintf(" %p", in.Value)
			}
		}
		for _, twin := range seen[key] {
			if _, byName := n.Op.(*elementwise); twin.Inputs != nil && (byName || pulsing.SameQueue(n.Op, twin.Op) || reflect.DeepEqual(n.Op, twin.Op)) {
				for i, out := range n.Outputs {
					patches = append(patches, pulse.Patch{Old: out, New: twin.Outputs[i]})
				}
				return patches
			}
		}
		seen[key] = append(seen[key], n)
		return nil
	})
	return g, g.Err()
}

// made returns the inputs of the element-wise function with this name, if that makes w.
func made(w *pulse.Wire, name string) []*pulse.Wire {
	if w.Node != nil {
		if e, ok := w.Node.Op.(*elementwise); ok && e.name == name && w.Type == pulse.Float32 {
			return w.Node.Inputs
		}
	}
	return nil
}

// scalarOf returns the value of a constant that has one float and would not change x's shape.
func scalarOf(w, x *pulse.Wire) (float32, bool) {
	if w.Value == nil || len(w.Value.Floats) != 1 || len(w.Shape) > len(x.Shape) {
		return 0, false
	}
	return w.Value.Floats[0], true
}

// fuseIdioms replaces what exporters spell out with the one op that has a kernel.
func fuseIdioms(g *pulse.Graph, n *pulse.Node) *pulse.Wire {
	out := n.Outputs[0]
	if in := made(out, "Pow"); in != nil {
		if exponent, ok := scalarOf(in[1], in[0]); ok {
			return powerOf(g, in[0], exponent)
		}
	}
	if in := made(out, "Mul"); in != nil {
		for i, x := range in {
			if gate := made(in[1-i], "Sigmoid"); gate != nil && gate[0] == x && in[1-i].Node.Successor(1) == n {
				return x.Then(Elementwise("Silu"))
			}
		}
	}
	if in := made(out, "Div"); in != nil {
		return normalization(in[0], in[1])
	}
	return nil
}

func powerOf(g *pulse.Graph, x *pulse.Wire, exponent float32) *pulse.Wire {
	switch exponent {
	case 1:
		return x
	case 2:
		return x.Then(Mul(), x)
	case 3:
		return x.Then(Mul(), x).Then(Mul(), x)
	case 0.5:
		return x.Then(Elementwise("PowHalf"))
	case -0.5, -1, -2:
		return g.Scalar(1).Then(Div(), powerOf(g, x, -exponent))
	}
	return nil
}

// meanOfLastAxes returns what w is the mean of, if that is over an axis and all those after it.
func meanOfLastAxes(w *pulse.Wire) (of *pulse.Wire, axis int) {
	if w.Node == nil {
		return nil, 0
	}
	mean, ok := w.Node.Op.(*reduce)
	if axis = len(w.Shape); !ok || mean.kind != "Mean" {
		return nil, 0
	}
	for axis > 0 && mean.covers(axis-1, len(w.Shape)) {
		axis--
	}
	if axis == len(w.Shape) || slices.ContainsFunc(upTo(axis), func(a int) bool { return mean.covers(a, len(w.Shape)) }) {
		return nil, 0
	}
	return w.Node.Inputs[0], axis
}

// normalization recognises (x − mean) / sqrt(mean((x − mean)²) + epsilon).
func normalization(centred, deviation *pulse.Wire) *pulse.Wire {
	difference, root := made(centred, "Sub"), made(deviation, "Sqrt")
	if root == nil {
		root = made(deviation, "PowHalf")
	}
	if difference == nil || root == nil || made(root[0], "Add") == nil {
		return nil
	}
	sum := made(root[0], "Add")
	x, axis := meanOfLastAxes(difference[1])
	squares, sameAxis := meanOfLastAxes(sum[0])
	epsilon, ok := scalarOf(sum[1], sum[0])
	if !ok || x != difference[0] || squares == nil || axis != sameAxis || !slices.Equal(made(squares, "Mul"), wires(centred, centred)) {
		return nil
	}
	return x.Then(Normalize(axis, epsilon))
}
