package passes

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// BandAttention makes masked attention stream. It starts at a node that sums over the columns of a T×T
// matrix of weights, such as their product with the values, and proves that the mask confines the weights
// to a band of K columns. Every T×T wire before that node is then rebuilt as T×K, in which tap k of row i
// stands for column Index(i)+k.
func BandAttention(g *pulse.Graph) (*pulse.Graph, error) {
	var earlier probes
	return rewriteByPositions(g, func(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
		b := &band{g: g, positions: positions, inputs: map[matrixWire][]matrixWire{}, banded: map[matrixWire]*pulse.Wire{}, earlier: earlier, probed: probes{}}
		banded := b.rewrite(n)
		if banded != nil {
			earlier = b.probed
			memory.Reclaim()
		}
		return banded
	})
}

func (b *band) rewrite(n *pulse.Node) *pulse.Wire {
	g := b.g
	operands, at := b.findWeights(n)
	if operands == nil {
		return nil
	}
	b.rows, b.columns = b.weights.size(b.weights.row), b.weights.size(b.weights.column)
	for _, operand := range operands {
		if culprit := b.walkBack(operand, n); culprit != nil {
			return g.Fail(pulsing.Refusal(fault.Unbounded, culprit, "it relates every time step to every other, in a way that no mask can bound"))
		}
	}
	b.space = position.Matrix(b.rows, b.columns, allowedLengths(g))
	if problem := b.findWindow(); problem != "" {
		if len(b.softmaxes) > 0 {
			n = b.softmaxes[0].Node
		}
		return g.Fail(pulsing.Refusal(fault.Unbounded, n, "%s", problem))
	}
	var inputs []*pulse.Wire
	for _, operand := range operands {
		taps := b.onBand(operand)
		if taps == nil {
			return g.Fail(pulsing.Refusal(fault.NoRule, n, "within its band, the mask or bias follows no repeating pattern"))
		}
		// Taps before the start or past the end of the signal must add nothing. They need no mask here if a
		// softmax has made them 0, and they are multiplied with framed values, which are 0 there too.
		if operand == b.weights && (b.softmaxes == nil || b.mayMakeNaN || len(operands) == 1 || (isTimeByTime(operands[0].Wire) && isTimeByTime(operands[1].Wire))) {
			taps = b.maskOutside(taps, operand.matrixAxes, b.neutral)
		}
		inputs = append(inputs, taps)
	}
	if len(inputs) == 1 {
		return inputs[0].Then(n.Op)
	}
	return multiplyRows(inputs, operands, at)
}

// A matrixAxes names the axes of a wire that hold the rows (queries) and the columns (keys), counted from the end.
type matrixAxes struct{ row, column int }

// These stand in for an axis of a matrix. Real axes are negative.
const (
	absent     = 0 // the wire has no such axis
	contracted = 1 // the axis that a product sums over
)

// A matrixWire is a wire that the weights are computed from, with the axes on which it has their rows and columns.
// It may be broadcast along either.
type matrixWire struct {
	*pulse.Wire
	matrixAxes
}

func (u matrixWire) size(axis int) pulse.Dim {
	if axis == absent || -axis > len(u.Shape) {
		return one
	}
	return u.Shape[len(u.Shape)+axis]
}

// hasOtherTimeAxis reports whether time lies on an axis of u that is neither its rows nor its columns.
func (u matrixWire) hasOtherTimeAxis() bool {
	return slices.ContainsFunc(timeAxes(u.Wire), func(axis int) bool { return axis != u.row && axis != u.column })
}

// finiteAtZero lists the functions that give a finite result for an input of 0.
var finiteAtZero = strings.Fields("Add Sub Mul Neg Abs Min Max Relu Tanh Sigmoid Exp IsNaN")

// A band holds the work of rewriting one attention.
type band struct {
	g             *pulse.Graph
	positions     positionals
	weights       matrixWire
	neutral       float32 // what the weights are outside the band
	rows, columns pulse.Dim

	inputs     map[matrixWire][]matrixWire // the inputs of each wire that is rebuilt on the band
	masks      []*pulse.Wire               // the positional wires that the weights are computed from
	softmaxes  []matrixWire
	mayMakeNaN bool // an op such as Div or Log could turn the zeros that stand for keys outside the signal into NaN

	window    plan.Window
	space     *position.Space
	probe     *probe // the longest so far
	atLongest bool   // the probe has the longest signal that the model takes, as when a table of positions ends
	banded    map[matrixWire]*pulse.Wire

	earlier, probed probes // those of the band before, and of this one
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

// isTimeByTime reports whether a wire has two time axes.
func isTimeByTime(w *pulse.Wire) bool { return len(timeAxes(w)) == 2 }

// withColumns returns the use of a T×T wire whose columns lie on the given axis.
func withColumns(w *pulse.Wire, column int) (matrixWire, bool) {
	axes := timeAxes(w)
	at := slices.Index(axes, column)
	if len(axes) != 2 || at < 0 {
		return matrixWire{}, false
	}
	return matrixWire{w, matrixAxes{axes[1-at], column}}, true
}

// findWeights sets the weights, if n is a product or a reduction over the columns of a T×T wire. It returns
// the inputs of n and where the matrix lies in its result, or nil for any other node.
func (b *band) findWeights(n *pulse.Node) (operands []matrixWire, at matrixAxes) {
	switch op := n.Op.(type) {
	case tensor.MatMulOp:
		for side, in := range n.Inputs {
			if u, ok := withColumns(in, -1-side); ok && (b.weights.Wire == nil || b.positions.has(b.weights.Wire)) {
				b.weights, at = u, matrixAxes{u.row, contracted}
				operands = factors(n, at)
			}
		}
	case *tensor.ReduceOp:
		in := n.Inputs[0]
		covered := slices.DeleteFunc(timeAxes(in), func(axis int) bool { return !op.Reduces(axis+len(in.Shape), len(in.Shape)) })
		if len(covered) != 1 || !isTimeByTime(in) || (op.Kind != "Sum" && (op.Kind != "Max" || !opkit.IsFloat(in.Type))) {
			break
		}
		b.weights, _ = withColumns(in, covered[0])
		if op.Kind == "Max" {
			b.neutral = float32(math.Inf(-1))
		}
		operands = []matrixWire{b.weights}
	}
	return operands, at
}

// factors returns the inputs of a product, given where the matrix lies in its result.
func factors(n *pulse.Node, at matrixAxes) (operands []matrixWire) {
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
		operands = append(operands, matrixWire{in, matrixAxes{within(at.row), within(at.column)}})
	}
	return operands
}

// walkBack walks back from u to the masks and the wires with one time axis, and records what must be rebuilt.
// If some node on the way cannot work on a band, it returns that node.
func (b *band) walkBack(u matrixWire, reader *pulse.Node) (culprit *pulse.Node) {
	if _, seen := b.inputs[u]; seen {
		return nil
	}
	b.inputs[u] = nil
	switch {
	case u.hasOtherTimeAxis():
		return reader
	case b.positions.has(u.Wire):
		// A factor of a product is no mask unless it is T×T, even if it comes from a table of positions.
		if _, factor := reader.Op.(tensor.MatMulOp); !factor || isTimeByTime(u.Wire) {
			b.masks = append(b.masks, u.Wire)
		}
		return nil
	case !isTimeByTime(u.Wire) && opkit.IsFloat(u.Type):
		return nil
	case !isTimeByTime(u.Wire) || u.Node == nil:
		// A mask that comes from the signal could reach anywhere.
		return reader
	}
	b.inputs[u] = b.markRebuilt(u)
	if b.inputs[u] == nil && b.findRelativeProduct(u) == nil {
		return u.Node
	}
	for _, in := range b.inputs[u] {
		culprit = b.walkBack(in, u.Node)
		if culprit != nil {
			break
		}
	}
	return culprit
}

// markRebuilt notes that u is to be computed on the band, and returns its inputs if it can be.
func (b *band) markRebuilt(u matrixWire) []matrixWire {
	if isRowSoftmax(u) {
		b.softmaxes = append(b.softmaxes, u)
	}
	if op, ok := u.Node.Op.(*tensor.ElementwiseOp); ok && !slices.Contains(finiteAtZero, op.Name()) {
		b.mayMakeNaN = b.mayMakeNaN || op.Name() != "Div" || u.Node.Inputs[1].Value == nil
	}
	return b.inputsOf(u)
}

// isRowSoftmax reports whether u is a softmax over the columns of each row.
func isRowSoftmax(u matrixWire) bool {
	op, ok := u.Node.Op.(tensor.SoftmaxOp)
	return ok && opkit.FromFront(op.Axis, len(u.Shape))-len(u.Shape) == u.column
}

// inputsOf returns the inputs of the node that makes u, if that node can work on a band.
func (b *band) inputsOf(u matrixWire) (inputs []matrixWire) {
	rank, at, first := len(u.Shape), u.matrixAxes, u.Node.Inputs[0]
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
		at = matrixAxes{op.Order[rank+at.row] - rank, op.Order[rank+at.column] - rank}
	case tensor.ReshapeOp:
		from, to := timeAxes(first), timeAxes(u.Wire)
		if len(from) != 2 || !slices.EqualFunc(sizesAroundTime(first), sizesAroundTime(u.Wire), pulse.Dim.Equal) {
			return nil
		}
		at = matrixAxes{from[slices.Index(to, at.row)], from[slices.Index(to, at.column)]}
	case tensor.WhereOp, tensor.CastOp, tensor.ExpandOp, *tensor.ReduceOp:
	default:
		return nil
	}
	for _, in := range u.Node.Inputs {
		inputs = append(inputs, matrixWire{in, at})
	}
	return inputs
}

// sizesAroundTime merges the fixed axes of a wire around its time axes: [2, 3, T, 4] gives [6, T, 4].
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

// framedColumns cuts a wire that has only the columns, such as the keys, into one frame of taps for each row.
// If the wire has no axis for the rows, they become the third from the end.
func (b *band) framedColumns(u matrixWire, fill ...*pulse.Wire) *pulse.Wire {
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

// outsideBias returns a band that holds 0 at the taps within the signal, and value at those outside it.
func (b *band) outsideBias(at matrixAxes, value float32) *pulse.Wire {
	shape := opkit.ReplaceAxis(slices.Repeat([]pulse.Dim{one}, -at.column), 0, b.columns)
	return b.framedColumns(matrixWire{b.g.Scalar(0).Then(tensor.Expand(shape...)), at}, b.g.Scalar(value))
}

// maskOutside replaces the taps outside the signal with a value.
func (b *band) maskOutside(taps *pulse.Wire, at matrixAxes, value float32) *pulse.Wire {
	return b.outsideBias(at, 1).Then(tensor.Cast(pulse.Bool)).Then(tensor.Where(), inTypeOf(taps, b.g.Scalar(value)), taps)
}

// inTypeOf converts a wire to the type of another, if they differ.
func inTypeOf(other, w *pulse.Wire) *pulse.Wire {
	if w.Type == other.Type {
		return w
	}
	return w.Then(tensor.Cast(other.Type))
}

// onBand returns u with the taps of the band in place of its columns, or nil if it cannot.
func (b *band) onBand(u matrixWire) *pulse.Wire {
	if _, done := b.banded[u]; !done {
		b.banded[u] = b.buildOnBand(u)
	}
	return b.banded[u]
}

func (b *band) buildOnBand(u matrixWire) *pulse.Wire {
	switch {
	case !slices.Contains(timeAxes(u.Wire), u.column):
		return u.Wire
	case !isTimeByTime(u.Wire):
		return b.framedColumns(u)
	case b.positions.has(u.Wire):
		// If the wire does not repeat as a whole, its inputs may, and it is then computed as the stream runs.
		if table := b.bandTable(u); table != nil {
			return table
		}
		b.inputs[u] = b.markRebuilt(u)
		if b.inputs[u] == nil || slices.ContainsFunc(b.inputs[u], func(in matrixWire) bool { return b.walkBack(in, u.Node) != nil }) {
			return nil
		}
	}
	defer b.g.Label(b.g.Label(u.Node.Name))
	if b.inputs[u] == nil {
		return b.relativeProduct(u)
	}
	var inputs []*pulse.Wire
	for _, in := range b.inputs[u] {
		inputs = append(inputs, b.onBand(in))
		if b.onBand(in) == nil {
			return nil
		}
	}
	shape := opkit.ReplaceAxis(u.Shape, len(u.Shape)+u.column, pulse.Size(b.window.Size))
	switch u.Node.Op.(type) {
	case tensor.MatMulOp:
		return multiplyRows(inputs, b.inputs[u], u.matrixAxes)
	case tensor.ReshapeOp:
		return inputs[0].Then(tensor.Reshape(shape...))
	case tensor.ExpandOp:
		return inputs[0].Then(tensor.Expand(shape...))
	}
	if never := float32(math.Inf(-1)); slices.Contains(b.softmaxes, u) && b.mayMakeNaN {
		inputs[0] = b.maskOutside(inputs[0], u.matrixAxes, never)
	} else if slices.Contains(b.softmaxes, u) {
		inputs[0] = inputs[0].Then(tensor.Add(), inTypeOf(inputs[0], b.outsideBias(u.matrixAxes, never)))
	}
	return b.g.Add(u.Node.Op, inputs...)
}

// multiplyRows multiplies two factors on the band. If one was cut into frames, each row has its own matrix product.
func multiplyRows(inputs []*pulse.Wire, operands []matrixWire, at matrixAxes) *pulse.Wire {
	a, b := inputs[0], inputs[1]
	switch {
	case at.row == -2 && len(timeAxes(operands[1].Wire)) > 0:
		return a.Then(tensor.Unsqueeze(-2)).Then(tensor.MatMulOp{}, b).Then(tensor.Squeeze(-2))
	case at.row == -1 && len(timeAxes(operands[0].Wire)) > 0:
		return a.Then(tensor.MatMulOp{}, b.Then(tensor.MoveAxis(-1, -2)).Then(tensor.Unsqueeze(-1))).Then(tensor.Squeeze(-1)).Then(tensor.MoveAxis(-1, -2))
	}
	return a.Then(tensor.MatMulOp{}, b)
}
