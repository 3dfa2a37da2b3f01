package tensor

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
)

// MatMul multiplies matrices as NumPy does: leading axes broadcast, and either input may be a vector.
func MatMul() pulse.Op {
	return opkit.ComposeMany("MatMul", 2, 2, 1, func(_ *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		a, b := in[0], in[1]
		if len(a.Shape) == 1 {
			a = a.Then(Unsqueeze(0))
		}
		if len(b.Shape) == 1 {
			b = b.Then(Unsqueeze(1))
		}
		out := a.Then(MatMulOp{}, b)
		if len(in[0].Shape) == 1 {
			out = out.Then(Squeeze(-2))
		}
		if len(in[1].Shape) == 1 {
			out = out.Then(Squeeze(-1))
		}
		return opkit.Wires(out), nil
	})
}

// MatMulOp is MatMul for inputs of at least two axes.
type MatMulOp struct{}

func (MatMulOp) Name() string { return "MatMul" }

func (MatMulOp) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	return axis != len(in[input].Shape)-1-input
}

func (MatMulOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	a, b := t.In[0].Shape, t.In[1].Shape
	if len(a) < 2 || len(b) < 2 {
		return nil, opkit.BadShape("it cannot take a scalar")
	}
	if t.In[0].Type != t.In[1].Type {
		return nil, fault.New(fault.BadType, "its inputs differ in type")
	}
	batch, err := opkit.Broadcast(t, a[:len(a)-2], b[:len(b)-2])
	shape := append(batch, a[len(a)-2], b[len(b)-1])
	t.Work = opkit.Work(shape, int(a[len(a)-1].At(0)))
	return opkit.OneOutput(t.In[0].Type, shape...), cmp.Or(err, t.Same(a[len(a)-1], b[len(b)-2]))
}

// multiplyRow sets out to a row times a matrix. Each sum is taken in float64, in the row's order.
func multiplyRow[F float32 | float64](out, row, matrix []F) {
	var room [128]float64
	for first := 0; first < len(out); first += len(room) {
		sums := room[:min(len(room), len(out)-first)]
		clear(sums)
		for j, value := range row {
			for column, weight := range matrix[j*len(out)+first:][:len(sums)] {
				sums[column] += float64(value) * float64(weight)
			}
		}
		for column, sum := range sums {
			out[first+column] = F(sum)
		}
	}
}

func (MatMulOp) Eval(c *pulse.Call) error {
	a, b, out := c.In[0], c.In[1], c.Out[0]
	batch := out.Shape[:len(out.Shape)-2]
	m, k, n := a.Shape[len(a.Shape)-2], a.Shape[len(a.Shape)-1], b.Shape[len(b.Shape)-1]
	var place opkit.Index
	for group := range opkit.Elements(batch) {
		left, right := place.Offset(a.Shape[:len(a.Shape)-2], len(batch))*m*k, place.Offset(b.Shape[:len(b.Shape)-2], len(batch))*k*n
		for i := range m {
			row, at := left+i*k, (group*m+i)*n
			switch out.Type {
			case pulse.Float32:
				multiplyRow(out.Floats[at:][:n], a.Floats[row:][:k], b.Floats[right:])
			case pulse.Float64:
				multiplyRow(opkit.Doubles(out.Ints[at:][:n]), opkit.Doubles(a.Ints[row:][:k]), opkit.Doubles(b.Ints[right:]))
			default:
				for column := range n {
					var sum int64
					for j, value := range a.Ints[row:][:k] {
						sum += value * b.Ints[right+j*n+column]
					}
					out.Ints[at+column] = wrapTo(sum, out.Type)
				}
			}
		}
		place.Next(batch)
	}
	return nil
}

// swapLast transposes each matrix of an array.
func swapLast(v plan.View, shape ...int) (plan.View, []int) {
	order := moveAxis(len(shape), len(shape)-1, len(shape)-2).Order
	return v.Transpose(shape, order...), permuted(shape, order)
}

func (MatMulOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 && !hasByteWeights(l) {
		return nil
	}
	a, b, out := l.Shape(0), l.Shape(1), l.OutShape()
	if l.Value(1) != nil {
		return []plan.View{timesConstant(l, l.In(0), a, l.In(1), b)}
	}
	if l.Value(0) != nil {
		// A×X is the transpose of Xᵀ×Aᵀ.
		x, shape := swapLast(l.In(1), b...)
		weights, weightShape := swapLast(l.In(0), a...)
		rank := len(out)
		result, _ := swapLast(timesConstant(l, x, shape, weights, weightShape), append(out[:rank-2:rank-2], out[rank-1], out[rank-2])...)
		return []plan.View{result}
	}
	batch, k := out[:len(out)-2], a[len(a)-1]
	wideB := slices.Concat(batch, b[len(b)-2:])
	if !l.Fits(int64(opkit.Elements(batch)) * int64(k) * int64(out[len(out)-1]+out[len(out)-2])) {
		return []plan.View{{}}
	}
	left, right := l.In(0).Broadcast(a, slices.Concat(batch, a[len(a)-2:])), l.In(1).Broadcast(b, wideB)
	if columns, _ := swapLast(right, wideB...); k > 1 && columns.Contiguous(k) {
		return []plan.View{l.Pairwise(left, columns, opkit.Elements(batch), k, true)}
	}
	return []plan.View{l.Pairwise(left, right, opkit.Elements(batch), k, false)}
}

// timesConstant makes one product for each matrix of the weights.
func timesConstant(l *pulsing.Lowering, x plan.View, shape []int, weights plan.View, weightShape []int) plan.View {
	out := l.OutShape()
	batch, m, k, n := out[:len(out)-2], shape[len(shape)-2], shape[len(shape)-1], weightShape[len(weightShape)-1]
	// Sorting the batch by the matrix that it uses gives each matrix an equal share.
	byMatrix, matrices := strided.Broadcast(weightShape[:len(weightShape)-2], batch).Order(), weights.Len()/(k*n)
	rows := strided.Nest(strided.Broadcast(shape[:len(shape)-2], batch).Pick(byMatrix).Times(m), strided.Range(m))
	results, share := make([]plan.View, matrices), rows.Len()/matrices
	for i := range results {
		p := plan.Product{Input: x, Channels: k, Pixels: rows.Slice(i*share, share), Taps: 1, Weights: weights.Slice(i*k*n, k*n), Cols: n}
		if len(l.Node.Inputs) == 3 { // Only a variant has a bias.
			p.Bias = l.Value(2).Floats
		}
		p.Bytes = arithmeticOf(l, 1, 0, n, 1)
		results[i] = product(l, p)
	}
	return plan.Concat(results...).Pick(strided.Nest(byMatrix.Order().Times(m*n), strided.Range(m*n)))
}
