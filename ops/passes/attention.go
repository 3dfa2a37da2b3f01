package passes

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// BandAttention rewrites a product or a reduction over the columns of T×T weights that count only
// within a band. Every T×T wire behind it then holds just the band: T×K, with tap k of row i for
// column Index(i)+k.
func BandAttention(g *pulse.Graph) (*pulse.Graph, error) { return rewriteByPositions(g, bandAttention) }

func bandAttention(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	b := &band{g: g, positions: positions, uses: map[use][]use{}, banded: map[use]*pulse.Wire{}}
	operands, at := b.start(n)
	if operands == nil {
		return nil
	}
	b.rows, b.columns = b.weights.size(b.weights.row), b.weights.size(b.weights.column)
	for _, operand := range operands {
		if culprit := b.survey(operand, n); culprit != nil {
			return g.Fail(pulsing.Refusal(fault.Unbounded, culprit, "it relates every time step to every other, in a way that no mask can bound"))
		}
	}
	b.space = position.Matrix(b.rows, b.columns, allowedLengths(g))
	if problem := b.find(); problem != "" {
		if len(b.softmaxes) > 0 {
			n = b.softmaxes[0].Node
		}
		return g.Fail(pulsing.Refusal(fault.Unbounded, n, "%s", problem))
	}
	var inputs []*pulse.Wire
	for _, operand := range operands {
		taps := b.narrow(operand)
		if taps == nil {
			return g.Fail(pulsing.Refusal(fault.NoRule, n, "within its band, the mask or bias follows no repeating pattern"))
		}
		// Taps outside the signal must not count. After a softmax they are 0 already, or meet zeros.
		if operand == b.weights && (b.softmaxes == nil || b.fragile || len(operands) == 1 || (square(operands[0].Wire) && square(operands[1].Wire))) {
			taps = b.confined(taps, operand.matrix, b.neutral)
		}
		inputs = append(inputs, taps)
	}
	if len(inputs) == 1 {
		return inputs[0].Then(n.Op)
	}
	return multiplyRows(inputs, operands, at)
}

// A matrix says on which axes, counted from the end, the rows and columns of the weights lie.
type matrix struct{ row, column int }

// Stand-ins for an axis of a matrix.
const (
	absent     = 0
	contracted = 1 // the axis that a product sums over
)

// A use is a wire as it takes part in the weights. It may be broadcast along either axis.
type use struct {
	*pulse.Wire
	matrix
}

func (u use) size(axis int) pulse.Dim {
	if axis == absent || -axis > len(u.Shape) {
		return one
	}
	return u.Shape[len(u.Shape)+axis]
}

// strays reports whether time lies on an axis of u that is neither its rows nor its columns.
func (u use) strays() bool {
	return slices.ContainsFunc(timeAxes(u.Wire), func(axis int) bool { return axis != u.row && axis != u.column })
}

var finiteAtZero = strings.Fields("Add Sub Mul Neg Abs Min Max Relu Tanh Sigmoid Exp IsNaN")

type band struct {
	g             *pulse.Graph
	positions     positionals
	weights       use
	neutral       float32 // what the weights are outside the band
	rows, columns pulse.Dim

	uses      map[use][]use // the inputs of each wire that is rebuilt
	masks     []*pulse.Wire // the positional wires that enter
	softmaxes []use
	fragile   bool // the zeros that stand for keys outside the signal could become NaN

	window plan.Window
	space  *position.Space
	probe  *probe // the longest so far
	ended  bool   // the model takes no longer signal than the probe's
	banded map[use]*pulse.Wire
}

// timeAxes returns the axes that depend on T, counted from the end.
func timeAxes(w *pulse.Wire) (axes []int) {
	for axis, d := range w.Shape {
		if _, fixed := d.Int(); !fixed {
			axes = append(axes, axis-len(w.Shape))
		}
	}
	return axes
}

func square(w *pulse.Wire) bool { return len(timeAxes(w)) == 2 }

// withColumns returns the use of a T×T wire whose columns lie on the given axis.
func withColumns(w *pulse.Wire, column int) (use, bool) {
	axes := timeAxes(w)
	at := slices.Index(axes, column)
	if len(axes) != 2 || at < 0 {
		return use{}, false
	}
	return use{w, matrix{axes[1-at], column}}, true
}

// start returns the inputs of a node that sums over columns, or nil.
func (b *band) start(n *pulse.Node) (operands []use, at matrix) {
	switch op := n.Op.(type) {
	case tensor.MatMulOp:
		for side, in := range n.Inputs {
			if u, ok := withColumns(in, -1-side); ok && (b.weights.Wire == nil || b.positions.has(b.weights.Wire)) {
				b.weights, at = u, matrix{u.row, contracted}
				operands = factors(n, at)
			}
		}
	case *tensor.ReduceOp:
		in := n.Inputs[0]
		covered := slices.DeleteFunc(timeAxes(in), func(axis int) bool { return !op.Reduces(axis+len(in.Shape), len(in.Shape)) })
		if len(covered) != 1 || !square(in) || (op.Kind != "Sum" && (op.Kind != "Max" || !opkit.IsFloat(in.Type))) {
			break
		}
		b.weights, _ = withColumns(in, covered[0])
		if op.Kind == "Max" {
			b.neutral = float32(math.Inf(-1))
		}
		operands = []use{b.weights}
	}
	return operands, at
}

// factors returns the inputs of a product, given where the matrix lies in its result.
func factors(n *pulse.Node, at matrix) (operands []use) {
	for side, in := range n.Inputs {
		within := func(axis int) int {
			switch axis {
			case contracted:
				return -1 - side
			case -1 - side:
				return absent
			}
			return axis
		}
		operands = append(operands, use{in, matrix{within(at.row), within(at.column)}})
	}
	return operands
}

// survey returns the node that keeps u from being computed on a band, if there is one.
func (b *band) survey(u use, reader *pulse.Node) (culprit *pulse.Node) {
	if _, seen := b.uses[u]; seen {
		return nil
	}
	b.uses[u] = nil
	switch {
	case u.strays():
		return reader
	case b.positions.has(u.Wire):
		// Queries, keys and values hide nothing, even if they come from a table of positions.
		if _, factor := reader.Op.(tensor.MatMulOp); !factor || square(u.Wire) {
			b.masks = append(b.masks, u.Wire)
		}
		return nil
	case !square(u.Wire) && opkit.IsFloat(u.Type):
		return nil
	case !square(u.Wire) || u.Node == nil:
		// A mask that comes from the signal could reach anywhere.
		return reader
	}
	b.uses[u] = b.rebuild(u)
	if b.uses[u] == nil && b.productBehind(u) == nil {
		return u.Node
	}
	for _, in := range b.uses[u] {
		culprit = b.survey(in, u.Node)
		if culprit != nil {
			break
		}
	}
	return culprit
}

// rebuild notes that u is to be computed on the band, and returns its inputs if it can be.
func (b *band) rebuild(u use) []use {
	if isRowSoftmax(u) {
		b.softmaxes = append(b.softmaxes, u)
	}
	if op, ok := u.Node.Op.(*tensor.ElementwiseOp); ok && !slices.Contains(finiteAtZero, op.Name()) {
		b.fragile = b.fragile || op.Name() != "Div" || u.Node.Inputs[1].Value == nil
	}
	return b.inputsOf(u)
}

// isRowSoftmax reports whether u is a softmax over the columns of each row.
func isRowSoftmax(u use) bool {
	op, ok := u.Node.Op.(tensor.SoftmaxOp)
	return ok && opkit.FromFront(op.Axis, len(u.Shape))-len(u.Shape) == u.column
}

// inputsOf returns the inputs of the node that makes u, if that node can work on a band.
func (b *band) inputsOf(u use) (inputs []use) {
	rank, at, first := len(u.Shape), u.matrix, u.Node.Inputs[0]
	switch op := u.Node.Op.(type) {
	case tensor.MatMulOp:
		return factors(u.Node, at)
	case tensor.SoftmaxOp:
		if opkit.FromFront(op.Axis, rank)-rank == at.row {
			return nil
		}
	case *tensor.ElementwiseOp:
		// A mask that depends on the scores could reach anywhere.
		if op.Predicate && op.Name() != "IsNaN" && !b.positions.has(u.Wire) {
			return nil
		}
	case tensor.TransposeOp:
		at = matrix{op.Order[rank+at.row] - rank, op.Order[rank+at.column] - rank}
	case tensor.ReshapeOp:
		from, to := timeAxes(first), timeAxes(u.Wire)
		if len(from) != 2 || !slices.EqualFunc(sizesAroundTime(first), sizesAroundTime(u.Wire), pulse.Dim.Equal) {
			return nil
		}
		at = matrix{from[slices.Index(to, at.row)], from[slices.Index(to, at.column)]}
	case tensor.WhereOp, tensor.CastOp, tensor.ExpandOp, *tensor.ReduceOp:
	default:
		return nil
	}
	for _, in := range u.Node.Inputs {
		inputs = append(inputs, use{in, at})
	}
	return inputs
}

// sizesAroundTime returns the sizes that depend on T, and the number of elements before, between and after them.
func sizesAroundTime(w *pulse.Wire) []pulse.Dim {
	sizes := []pulse.Dim{one}
	for _, d := range w.Shape {
		if _, fixed := d.Int(); fixed {
			sizes[len(sizes)-1] = sizes[len(sizes)-1].Mul(d)
		} else {
			sizes = append(sizes, d, one)
		}
	}
	return sizes
}

// framed cuts a wire that has columns but no rows into the taps of each row.
// If the rows have no axis in it, they get the third from the end.
func (b *band) framed(u use, fill ...*pulse.Wire) *pulse.Wire {
	w := u.Wire
	for len(w.Shape) < -u.row {
		w = w.Then(tensor.Unsqueeze(0))
	}
	axis := len(w.Shape) + u.column
	w = w.Then(tensor.FramesOp{Axis: axis, Window: b.window, Length: b.rows}, fill...)
	if u.row == absent {
		return w.Then(tensor.MoveAxis(axis, -3))
	}
	return w.Then(tensor.MoveAxis(axis, u.row)).Then(tensor.Squeeze(u.row - 1))
}

// beyond returns a band that holds 0 within the signal, and a value outside it.
func (b *band) beyond(at matrix, value float32) *pulse.Wire {
	shape := opkit.ReplaceAxis(slices.Repeat([]pulse.Dim{one}, -at.column), 0, b.columns)
	return b.framed(use{b.g.Scalar(0).Then(tensor.Expand(shape...)), at}, b.g.Scalar(value))
}

// confined replaces the taps outside the signal with a value.
func (b *band) confined(taps *pulse.Wire, at matrix, value float32) *pulse.Wire {
	return b.beyond(at, 1).Then(tensor.Cast(pulse.Bool)).Then(tensor.Where(), inTypeOf(taps, b.g.Scalar(value)), taps)
}

// inTypeOf converts a wire to the type of another, if they differ.
func inTypeOf(other, w *pulse.Wire) *pulse.Wire {
	if w.Type == other.Type {
		return w
	}
	return w.Then(tensor.Cast(other.Type))
}

// narrow returns a wire with the band in place of its columns, or nil.
func (b *band) narrow(u use) *pulse.Wire {
	if _, done := b.banded[u]; !done {
		b.banded[u] = b.narrowAnew(u)
	}
	return b.banded[u]
}

func (b *band) narrowAnew(u use) *pulse.Wire {
	switch {
	case !slices.Contains(timeAxes(u.Wire), u.column):
		return u.Wire
	case !square(u.Wire):
		return b.framed(u)
	case b.positions.has(u.Wire):
		// What does not repeat as a whole may be made of parts that do, or that need no table.
		if table := b.patternOf(u); table != nil {
			return table
		}
		b.uses[u] = b.rebuild(u)
		if b.uses[u] == nil || slices.ContainsFunc(b.uses[u], func(in use) bool { return b.survey(in, u.Node) != nil }) {
			return nil
		}
	}
	defer b.g.Label(b.g.Label(u.Node.Name))
	if b.uses[u] == nil {
		return b.relativeProduct(u)
	}
	var inputs []*pulse.Wire
	for _, in := range b.uses[u] {
		inputs = append(inputs, b.narrow(in))
		if b.narrow(in) == nil {
			return nil
		}
	}
	shape := opkit.ReplaceAxis(u.Shape, len(u.Shape)+u.column, pulse.Size(b.window.Size))
	switch u.Node.Op.(type) {
	case tensor.MatMulOp:
		return multiplyRows(inputs, b.uses[u], u.matrix)
	case tensor.ReshapeOp:
		return inputs[0].Then(tensor.Reshape(shape...))
	case tensor.ExpandOp:
		return inputs[0].Then(tensor.Expand(shape...))
	}
	if never := float32(math.Inf(-1)); slices.Contains(b.softmaxes, u) && b.fragile {
		inputs[0] = b.confined(inputs[0], u.matrix, never)
	} else if slices.Contains(b.softmaxes, u) {
		inputs[0] = inputs[0].Then(tensor.Add(), inTypeOf(inputs[0], b.beyond(u.matrix, never)))
	}
	return b.g.Add(u.Node.Op, inputs...)
}

// multiplyRows multiplies narrowed factors. Where one was framed, each row has a product of its own.
func multiplyRows(inputs []*pulse.Wire, operands []use, at matrix) *pulse.Wire {
	a, b := inputs[0], inputs[1]
	switch {
	case at.row == -2 && len(timeAxes(operands[1].Wire)) > 0:
		return a.Then(tensor.Unsqueeze(-2)).Then(tensor.MatMulOp{}, b).Then(tensor.Squeeze(-2))
	case at.row == -1 && len(timeAxes(operands[0].Wire)) > 0:
		return a.Then(tensor.MatMulOp{}, b.Then(tensor.MoveAxis(-1, -2)).Then(tensor.Unsqueeze(-1))).Then(tensor.Squeeze(-1)).Then(tensor.MoveAxis(-1, -2))
	}
	return a.Then(tensor.MatMulOp{}, b)
}
