package tensor

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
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

func (MatMulOp) Eval(c *pulse.Call) error {
	a, b, out := c.In[0], c.In[1], c.Out[0]
	batch := out.Shape[:len(out.Shape)-2]
	m, k, n := a.Shape[len(a.Shape)-2], a.Shape[len(a.Shape)-1], b.Shape[len(b.Shape)-1]
	var place opkit.Index
	for group := range opkit.Elements(batch) {
		left, right := place.Offset(a.Shape[:len(a.Shape)-2], len(batch))*m*k, place.Offset(b.Shape[:len(b.Shape)-2], len(batch))*k*n
		for i := range m * n {
			row, column, at := left+i/n*k, right+i%n, group*m*n+i
			switch out.Type {
			case pulse.Float32:
				out.Floats[at] = float32(opkit.Dot(a.Floats[row:][:k], b.Floats[min(column, len(b.Floats)):], n))
			case pulse.Float64:
				opkit.SetFloat(out, at, opkit.Dot(opkit.Doubles(a.Ints[row:][:k]), opkit.Doubles(b.Ints[min(column, len(b.Ints)):]), n))
			default:
				var sum int64
				for j, value := range a.Ints[row:][:k] {
					sum += value * b.Ints[column+j*n]
				}
				out.Ints[at] = wrapTo(sum, out.Type)
			}
		}
		place.Next(batch)
	}
	return nil
}

func swapLast(rank int) TransposeOp { return moveAxis(rank, rank-1, rank-2) }

func (MatMulOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	a, b, out := l.Shape(0), l.Shape(1), l.OutShape()
	if l.Value(1) != nil {
		return []plan.View{timesConstant(l, l.In(0), a, l.Value(1), out)}
	}
	if l.Value(0) != nil {
		// A×X is the transpose of Xᵀ×Aᵀ.
		weights := pulse.NewTensor(pulse.Float32, permuted(a, swapLast(len(a)).Order)...)
		_ = swapLast(len(a)).Eval(&pulse.Call{In: []*pulse.Tensor{l.Value(0)}, Out: []*pulse.Tensor{weights}})
		swapped := permuted(out, swapLast(len(out)).Order)
		result := timesConstant(l, swapLast(len(b)).view(l.In(1), b), permuted(b, swapLast(len(b)).Order), weights, swapped)
		return []plan.View{swapLast(len(out)).view(result, swapped)}
	}
	batch, k := out[:len(out)-2], a[len(a)-1]
	wideB := slices.Concat(batch, b[len(b)-2:])
	if !l.Fits(int64(opkit.Elements(batch)) * int64(k) * int64(out[len(out)-1]+out[len(out)-2])) {
		return []plan.View{{}}
	}
	left, right := broadcastView(l.In(0), a, slices.Concat(batch, a[len(a)-2:])), broadcastView(l.In(1), b, wideB)
	if columns := swapLast(len(wideB)).view(right, wideB); k > 1 && columns.Contiguous(k) {
		return []plan.View{l.Pairwise(left, columns, opkit.Elements(batch), k, true)}
	}
	return []plan.View{l.Pairwise(left, right, opkit.Elements(batch), k, false)}
}

// timesConstant makes one product for each matrix of the weights.
func timesConstant(l *pulsing.Lowering, x plan.View, shape []int, weights *pulse.Tensor, out []int) plan.View {
	batch, m, k, n := out[:len(out)-2], out[len(out)-2], shape[len(shape)-1], out[len(out)-1]
	matrices := weights.Len() / (k * n)
	rows, targets := make([][]int32, matrices), make([][]int, matrices)
	var place opkit.Index
	for group := range opkit.Elements(batch) {
		matrix := place.Offset(weights.Shape[:len(weights.Shape)-2], len(batch))
		for i := range m {
			rows[matrix] = append(rows[matrix], int32(place.Offset(shape[:len(shape)-2], len(batch))*m+i))
			targets[matrix] = append(targets[matrix], group*m+i)
		}
		place.Next(batch)
	}
	result := plan.View{Refs: make([]int64, opkit.Elements(out))}
	for matrix := range matrices {
		made := product(l, plan.Product{Input: x, Channels: k, Pixels: rows[matrix], Taps: 1, Weights: weights.Floats[matrix*k*n:][:k*n], Cols: n})
		for i, target := range targets[matrix] {
			copy(result.Refs[target*n:], made.Slice(i*n, n).Refs)
		}
	}
	return result
}
