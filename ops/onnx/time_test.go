package onnx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// The models here take [T, 4].

// lag is [T, T]: how far each key lies behind each query.
func (m model) lag(x string) string { return m.op("Sub", m.column(m.steps(x)), m.steps(x)) }

func (m model) outside(x string, back, ahead int) string {
	return m.op("Or", m.op("Greater", m.lag(x), back), m.op("Less", m.lag(x), -ahead))
}

func (m model) scores(x string) string { return m.op("MatMul", m.op("Tanh", x), m.op("Transpose", x)) }

func (m model) attend(x, scores, hidden string) string {
	return m.op("MatMul", m.op("Softmax", m.op("Where", hidden, -1e9, scores)), x)
}

func (m model) einsum(equation, a, b string) string {
	return m.op("Einsum", a, b, attrs{"equation": equation})
}

// storedMask cuts a mask from a buffer, which shows each row so many keys back.
func storedMask(size int, back func(row int) int) body {
	hidden := pulse.NewTensor(pulse.Bool, size, size)
	for i := range hidden.Ints {
		if lag := i/size - i%size; lag < 0 || lag > back(i/size) {
			hidden.Ints[i] = 1
		}
	}
	return func(m model, x string) string {
		return m.attend(x, m.scores(x), m.op("Slice", hidden, ints{0, 0}, m.vector(m.size(x, 0), m.size(x, 0))))
	}
}

// storedPlaces cuts indices from a buffer that counts up to 2500, and then holds zeros.
func (m model) storedPlaces(x string) string {
	places := make(ints, 3000)
	for i := range 2500 {
		places[i] = int64(i)
	}
	return m.op("Slice", places, ints{0}, m.vector(m.size(x, 0)))
}

// assigned writes updates into the rows from:to:step of x.
func assigned(from, to, step int64, updates body) body {
	return func(m model, x string) string {
		return m.op("ScatterND", x, m.column(m.op("Slice", m.steps(x), ints{from}, ints{to}, ints{0}, ints{step})), updates(m, x))
	}
}

var streamingExamples = map[string]struct {
	lookahead int64
	shortest  int
	body      body
}{
	"padding to whole frames": {1, 1, func(m model, x string) string {
		padded := m.op("Pad", x, m.vector(0, 0, m.op("Mod", m.op("Neg", m.size(x, 0)), 3), 0))
		return m.op("Reshape", padded, ints{-1, 12})
	}},
	"lengths computed in floats": {3, 1, func(m model, x string) string {
		whole := m.op("Mul", m.op("Ceil", m.op("Div", m.float(m.size(x, 0)), 4.0)), 4.0)
		return m.op("Pad", x, m.vector(0, 0, m.op("Sub", m.op("Cast", whole, attrs{"to": 7}), m.size(x, 0)), 0), attrs{"mode": "edge"})
	}},
	"a table cut to the length": {0, 1, func(m model, x string) string {
		return m.op("Add", x, m.op("Slice", noise(200, 4), ints{0}, m.vector(m.size(x, 0))))
	}},
	"an If on the length": {0, 3, func(m model, x string) string {
		long, short := model{m.Branch()}, model{m.Branch()}
		long.Output("long", long.op("Relu", x))
		short.Output("short", short.op("Neg", x))
		return m.op("If", m.op("Greater", m.size(x, 0), 2), attrs{"then_branch": long.Model, "else_branch": short.Model})
	}},
	"a slice whose end is written as 1e9": {0, 1, call("Slice", ints{0}, ints{1e9}, ints{0}, ints{2})},
	"a range by NonZero": {0, 1, func(m model, x string) string {
		ones := m.op("ConstantOfShape", m.vector(m.size(x, 0)), attrs{"value": pulse.Ints(ints{1}, 1)})
		return m.op("Add", x, m.float(m.op("Transpose", m.op("NonZero", ones))))
	}},
	"nearest resizing to an odd length": {0, 1, func(m model, x string) string {
		half := m.op("Slice", x, ints{0}, ints{end}, ints{0}, ints{2})
		return m.op("Resize", half, "", "", m.op("Shape", x), attrs{"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})
	}},
	"a mask made from the length": {0, 1, func(m model, x string) string {
		return m.op("Where", m.column(m.op("Less", m.steps(x), m.size(x, 0))), x, 0.0)
	}},
	"overlap-add by Col2Im": {2, 1, func(m model, x string) string {
		size := m.op("Add", m.op("Mul", m.size(x, 0), 2), 2)
		return m.op("Col2Im", m.op("Unsqueeze", m.op("Transpose", x), ints{0}), m.vector(1, size), ints{1, 4}, attrs{"strides": []int{1, 2}})
	}},

	"frames by Gather": {2, 1, func(m model, x string) string {
		return m.op("Gather", x, m.op("Clip", m.op("Add", m.column(m.steps(x)), ints{-3, 0, 2}), 0, m.op("Sub", m.size(x, 0), 1)))
	}},
	"a delay by GatherElements": {0, 1, func(m model, x string) string {
		return m.op("GatherElements", x, m.op("Expand", m.column(m.op("Max", m.op("Sub", m.steps(x), 2), 0)), ints{1, 4}))
	}},
	"assignment of earlier steps":   {0, 1, assigned(2, end, 1, func(m model, x string) string { return m.slice(x, 0, 0, -2) })},
	"assignment of later steps":     {1, 1, assigned(0, -1, 1, func(m model, x string) string { return m.slice(x, 0, 1, end) })},
	"assignment to every third":     {0, 1, assigned(1, end, 3, then(call("Slice", ints{1}, ints{end}, ints{0}, ints{3}), call("Exp")))},
	"assignment to the first steps": {0, 2, assigned(0, 2, 1, func(m model, _ string) string { return m.Const(noise(2, 4)) })},
	"assignment to the last steps":  {2, 2, assigned(-2, end, 1, func(m model, _ string) string { return m.Const(noise(2, 4)) })},
	"assignment to a channel": {0, 1, func(m model, x string) string {
		places := m.op("Pad", m.column(m.steps(x)), ints{0, 0, 0, 1}, 2)
		return m.op("ScatterND", x, places, m.op("Gather", x, 0, attrs{"axis": 1}), attrs{"reduction": "mul"})
	}},
	"overlap-add by ScatterElements": {2, 1, func(m model, x string) string {
		places := m.op("Add", m.column(m.op("Mul", m.steps(x), 2)), ints{0, 1, 2, 3})
		zeros := m.op("ConstantOfShape", m.vector(m.op("Add", m.op("Mul", m.size(x, 0), 2), 2)))
		return m.op("ScatterElements", zeros, m.op("Reshape", places, ints{-1}), m.op("Reshape", x, ints{-1}), attrs{"reduction": "add"})
	}},

	"banded attention": {2, 1, func(m model, x string) string { return m.attend(x, m.scores(x), m.outside(x, 5, 2)) }},
	"chunked attention": {3, 1, func(m model, x string) string {
		chunk := m.op("Div", m.steps(x), 4)
		lag := m.op("Sub", m.column(chunk), chunk)
		return m.attend(x, m.scores(x), m.op("Or", m.op("Less", lag, 0), m.op("Greater", lag, 1)))
	}},
	"a mask that fills with -1000": {2, 1, func(m model, x string) string {
		return m.op("MatMul", m.op("Softmax", m.op("Where", m.outside(x, 5, 2), -1000.0, m.scores(x))), x)
	}},
	"a mask that adds -2000": {0, 1, func(m model, x string) string {
		return m.op("MatMul", m.op("Softmax", m.op("Add", m.scores(x), m.op("Mul", m.float(m.outside(x, 5, 0)), -2000.0))), x)
	}},
	"keys from positions with a large constant": {0, 1, func(m model, x string) string {
		keys := m.op("Sin", m.op("Div", m.column(m.float(m.steps(x))), floats{1, 20, 400, 8000}))
		return m.attend(x, m.op("MatMul", x, m.op("Transpose", keys)), m.outside(x, 5, 0))
	}},
	"a band that fills much of its buffer": {0, 1, storedMask(120, func(int) int { return 45 })},
	"attention with keys first": {1, 1, func(m model, x string) string {
		weights := m.op("Softmax", m.op("Where", m.outside(x, 1, 4), -1e9, m.scores(x)), attrs{"axis": 0})
		return m.op("MatMul", m.op("Transpose", x), weights)
	}},
	"heads last, with shared keys": {1, 1, func(m model, x string) string {
		keys := m.slice(x, 1, 0, 2)
		scores := m.einsum("hid,jd->ijh", m.op("Transpose", m.op("Reshape", x, ints{-1, 2, 2}), attrs{"perm": []int{1, 0, 2}}), keys)
		weights := m.op("Softmax", m.op("Where", m.column(m.outside(x, 3, 1)), -1e9, scores), attrs{"axis": 1})
		return m.einsum("ijh,jd->hid", weights, keys)
	}},
	"a softmax written out": {2, 1, func(m model, x string) string {
		scores := m.op("Where", m.outside(x, 4, 2), math.Inf(-1), m.op("Sub", m.scores(x), 9.0))
		top := m.op("ReduceMax", scores, ints{1})
		powers := m.op("Exp", m.op("Sub", scores, top))
		return m.op("Add", top, m.op("MatMul", m.op("Div", powers, m.op("ReduceSum", powers, ints{1})), x))
	}},
	"cosine attention": {1, 1, func(m model, x string) string {
		norms := m.op("ReduceL2", x, ints{1})
		return m.attend(x, m.op("Div", m.scores(x), m.op("Mul", norms, m.op("Transpose", norms))), m.outside(x, 3, 1))
	}},
	"heads that are mixed": {0, 1, func(m model, x string) string {
		scores := m.einsum("hij,hg->gij", m.einsum("ih,jh->hij", x, x), m.Const(noise(4, 2)))
		return m.attend(x, scores, m.outside(x, 3, 0))
	}},
	"a bias that grows with the key's position": {0, 1, func(m model, x string) string {
		bias := m.op("Where", m.outside(x, 3, 0), -1e9, m.op("Mul", m.float(m.steps(x)), 0.25))
		return m.op("MatMul", m.op("Softmax", m.op("Add", m.scores(x), bias)), x)
	}},
	"a smoothing matrix, normalised at the ends": {2, 1, func(m model, x string) string {
		weights := m.float(m.op("Not", m.outside(x, 2, 2)))
		return m.op("MatMul", m.op("Div", weights, m.op("ReduceSum", weights, ints{1})), x)
	}},
	"additive attention": {0, 1, func(m model, x string) string {
		scores := m.op("MatMul", m.op("Tanh", m.op("Sub", m.op("Unsqueeze", x, ints{1}), x)), noise(4))
		weights := m.op("Softmax", m.op("Where", m.outside(x, 3, 0), -1e9, scores))
		return m.op("ReduceSum", m.op("Mul", m.column(weights), x), ints{1})
	}},
	"relative keys and values": {1, 1, func(m model, x string) string {
		table := m.op("Gather", noise(5, 4), m.op("Add", m.op("Clip", m.lag(x), -2, 2), 2))
		weights := m.op("Softmax", m.op("Where", m.outside(x, 4, 1), -1e9, m.op("Add", m.scores(x), m.einsum("id,ijd->ij", x, table))))
		return m.einsum("ij,ijd->id", weights, table)
	}},
	"relative positions by a shift": {2, 1, func(m model, x string) string {
		n := m.size(x, 0)
		table := m.op("Slice", noise(4, 399), m.vector(m.op("Sub", 200, n)), m.vector(m.op("Add", 199, n)), ints{1})
		folded := m.op("Reshape", m.op("Pad", m.op("MatMul", x, table), ints{0, 1, 0, 0}), m.vector(-1, n))
		shifted := m.op("Slice", m.op("Reshape", m.slice(folded, 0, 1, end), m.vector(n, -1)), ints{0}, m.vector(n), ints{1})
		return m.attend(x, m.op("Add", m.scores(x), shifted), m.outside(x, 6, 2))
	}},
	"relative positions by a gather": {0, 1, func(m model, x string) string {
		relative := m.op("GatherElements", m.op("MatMul", x, noise(4, 3)), m.op("Clip", m.lag(x), 0, 2), attrs{"axis": 1})
		return m.attend(x, m.op("Add", m.scores(x), relative), m.outside(x, 5, 0))
	}},
	"the Attention operator's window": {1, 1, on(ints{1, 1, -1, 4}, func(m model, x string) string {
		return m.op("Attention", x, x, x, attrs{"left_window_size": 3, "right_window_size": 1})
	})},
}

func TestStreaming(t *testing.T) {
	for name, example := range streamingExamples {
		t.Run(name, func(t *testing.T) {
			f := example.body.build(25, "T", 4).file(t)
			compiled, err := compile(f, onnx.Options{})
			require.NoError(t, err)
			require.Equal(t, example.lookahead, compiled.Outputs()[0].Lookahead)
			requireLikeWhole(t, f, compiled, 4, example.shortest, 3, 4, 5, 8, 31, 110)
			if example.shortest > 1 {
				_, err = streamtest.Run(compiled, streamtest.Tensors{"x": noise(example.shortest-1, 4)}, 1)
				require.ErrorIs(t, err, fault.InputLength)
			}
		})
	}
}

var refusedExamples = map[string]struct {
	words string
	body  body
}{
	"a mean of all steps":    {`\(ReduceMean\)`, func(m model, x string) string { return m.op("Sub", x, m.op("ReduceMean", x, ints{0})) }},
	"reversal":               {`\(Slice\).*reverses`, call("Slice", ints{-1}, ints{-end}, ints{0}, ints{-1})},
	"the greatest steps":     {`\(TopK\)`, func(m model, x string) string { return m.several("TopK", 2, x, ints{2}, attrs{"axis": 0})[0] }},
	"aligned corners":        {`\(Resize\)`, call("Resize", "", floats{2, 1}, attrs{"mode": "linear", "coordinate_transformation_mode": "align_corners"})},
	"division by the length": {`\(Shape\)`, func(m model, x string) string { return m.op("Div", x, m.float(m.size(x, 0))) }},
	"a mask of the first half": {`\(Shape\)`, func(m model, x string) string {
		return m.op("Where", m.column(m.op("Less", m.op("Mul", m.steps(x), 2), m.size(x, 0))), x, 0.0)
	}},
	"a roll": {`\((Slice|Concat)\)`, func(m model, x string) string {
		cut := m.vector(m.op("Mod", -2, m.size(x, 0)))
		return m.op("Concat", m.op("Slice", x, cut, ints{end}), m.op("Slice", x, ints{0}, cut), attrs{"axis": 0})
	}},
	"stored indices that change late": {`\(Gather\)`, func(m model, x string) string { return m.op("Gather", x, m.storedPlaces(x)) }},
	"stored targets that change late": {`\(ScatterND\)`, func(m model, x string) string {
		return m.op("ScatterND", x, m.column(m.storedPlaces(x)), m.op("Neg", x))
	}},
	"indices with a vast constant": {`\(Gather\)`, func(m model, x string) string { return m.op("Gather", x, m.op("Mod", m.steps(x), 1000003)) }},
	"assignment in reverse":        {`\((ScatterND|Slice)\)`, assigned(-1, -end, -1, call("Exp"))},
	"attention with no mask": {`\(Softmax\).*no mask`, func(m model, x string) string {
		return m.op("MatMul", m.op("Softmax", m.scores(x)), x)
	}},
	"causal attention": {`\(Softmax\).*how far back`, func(m model, x string) string {
		return m.attend(x, m.scores(x), m.op("Less", m.lag(x), 0))
	}},
	"a mask after the softmax": {`\(Softmax\)`, func(m model, x string) string {
		return m.op("MatMul", m.op("Where", m.outside(x, 3, 0), 0.0, m.op("Softmax", m.scores(x))), x)
	}},
	"a softmax over the queries": {`\(Softmax\)`, func(m model, x string) string {
		return m.op("MatMul", m.op("Softmax", m.op("Where", m.outside(x, 3, 0), -1e9, m.scores(x)), attrs{"axis": 0}), x)
	}},
	"a mask made from the scores": {`\(And\)`, func(m model, x string) string {
		scores := m.scores(x)
		return m.attend(x, scores, m.op("And", m.outside(x, 3, 0), m.op("Less", scores, 2.0)))
	}},
	"weights that are zero only for some scores": {`\(MatMul\)`, func(m model, x string) string {
		scores := m.scores(x)
		return m.op("MatMul", m.op("Where", m.outside(x, 3, 0), m.op("Relu", m.op("Neg", scores)), scores), x)
	}},
	"a stored mask that widens late": {`\(Softmax\)`, storedMask(300, func(row int) int { return 3 + row/250*300 })},
}

func TestRefusals(t *testing.T) {
	for name, example := range refusedExamples {
		t.Run(name, func(t *testing.T) {
			f := example.body.build(25, "T", 4).file(t)
			_, err := compile(f, onnx.Options{})
			require.ErrorIs(t, err, fault.Unbounded)
			require.Regexp(t, example.words+".*--window", err.Error())

			// The graph is still right on whole signals, and the advice works.
			g, err := f.Graph(onnx.Options{})
			require.NoError(t, err)
			for _, length := range []int{2, 9} {
				inputs := streamtest.Tensors{"x": noise(length, 4)}
				want, err := g.Eval(inputs)
				require.NoError(t, err)
				requireWhole(t, f, inputs, want)
			}
			_, err = compile(f, onnx.Options{Window: 8, Hop: 2})
			require.NoError(t, err)
		})
	}
}
