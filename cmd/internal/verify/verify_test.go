package verify

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// skewed copies its input, but adds an error to each row that it streams.
type skewed struct{ by func(row int64) float32 }

func (skewed) Name() string { return "Skewed" }

func (skewed) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return []pulse.Fact{{Type: pulse.Float32, Shape: t.In[0].Shape}}, nil
}

func (skewed) Eval(c *pulse.Call) error {
	copy(c.Out[0].Floats, c.In[0].Floats)
	return nil
}

func (skewed) State([]pulse.Fact) []*pulse.Tensor { return nil }

func (s skewed) Step(c *pulse.Call) error {
	c.Out[0].Floats[0] = c.In[0].Floats[0] + s.by(c.Row)
	return nil
}

func onceAt(at int64, size float32) skewed {
	return skewed{func(row int64) float32 {
		if row == at {
			return size
		}
		return 0
	}}
}

func signalGraph() (*pulse.Graph, *pulse.Wire) {
	g := pulse.NewGraph()
	return g, g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})
}

func check(t *testing.T, g *pulse.Graph) ([]Agreement, error) {
	model, err := ops.Compile(g)
	require.NoError(t, err)
	rows, err := Generate(g, model, 100, 1)
	require.NoError(t, err)
	return Check(t.Context(), g, model, rows, Sizes(model, 100))
}

func TestTheWrongNodeIsFoundAtAnyDepth(t *testing.T) {
	const depth = 9
	for wrong := range depth {
		g, x := signalGraph()
		g.Output("fine", x.Then(tensor.Tanh()))
		w := x
		for layer := range depth {
			g.Label(fmt.Sprint("layer", layer))
			if layer == wrong {
				w = w.Then(onceAt(57, 0.01))
				g.Label("after")
			}
			w = g.Add(tensor.Add(), w, x.Then(tensor.Mul(), g.Scalar(0.1)))
		}
		g.Output("y", w)
		_, err := check(t, g)
		require.ErrorIs(t, err, fault.Mismatch)
		assert.Regexp(t, fmt.Sprintf(`output "y" at pulse 1 .* step 57 of 100.*first node that differs is node "layer%d" \(Skewed`, wrong), err.Error())
	}
}

func TestABranchThatHidesTheErrorDoesNotMislead(t *testing.T) {
	g, x := signalGraph()
	g.Label("wrong")
	wrong := x.Then(onceAt(3, 1))
	g.Label("other")
	muffled := wrong.Then(tensor.Mul(), g.Scalar(1e-7)).Then(tensor.Tanh()).Then(tensor.Tanh())
	g.Output("y", g.Add(tensor.Add(), muffled, wrong))
	_, err := check(t, g)
	assert.ErrorContains(t, err, `first node that differs is node "wrong"`)
}

func TestAnErrorWithinTheToleranceIsReported(t *testing.T) {
	g, x := signalGraph()
	g.Output("y", x.Then(onceAt(3, 5e-5)))
	agreements, err := check(t, g)
	require.NoError(t, err)
	assert.Equal(t, 100, agreements[0].Steps)
	assert.InDelta(t, 5e-5, agreements[0].Error, 1e-6)
}

func TestOutputMustRepeatBitForBit(t *testing.T) {
	calls := 0
	g, x := signalGraph()
	g.Label("drifting")
	g.Output("y", x.Then(skewed{func(int64) float32 {
		calls++
		return float32(calls%7) * 1e-6
	}}).Then(tensor.Tanh()))
	_, err := check(t, g)
	require.ErrorIs(t, err, fault.Mismatch)
	assert.ErrorContains(t, err, "not bit-identical at pulses 1 and 13")
	assert.ErrorContains(t, err, "(Skewed")
}

func TestRowsAreJudgedByLengthAndWorstElement(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		streamed, whole []float32
		agree           bool
	}{
		{[]float32{0, 9e-5}, []float32{0, 0}, true},
		{[]float32{0, 2e-4}, []float32{0, 0}, false},
		{[]float32{100, 9e-3}, []float32{100, 0}, true},
		{[]float32{inf, 2e-4}, []float32{inf, 0}, false},
		{[]float32{nan, inf}, []float32{nan, inf}, true},
		{[]float32{nan, 0}, []float32{0, 0}, false},
		{[]float32{0, 0}, []float32{nan, 0}, false},
		{[]float32{-inf, 0}, []float32{inf, 0}, false},
		{[]float32{0, 0}, []float32{0, 0, 0}, false},
	} {
		_, problem := judge{rule: Tolerance}.compareRows(pulse.Floats(c.streamed), pulse.Floats(c.whole), onTheWhole)
		assert.Equal(t, c.agree, problem == "", "%v: %s", c, problem)
	}
	_, problem := judge{rule: Tolerance}.compareRows(pulse.Ints([]int64{1, 1 << 40}), pulse.Ints([]int64{1, 1<<40 + 1}), onTheWhole)
	assert.Contains(t, problem, "step 1")
}

func TestEventsMustBeTheSame(t *testing.T) {
	whole := []pulse.Event{{Kind: "start", Step: 3, Score: 0.5}}
	_, problem := judge{rule: Tolerance}.compareEvents([]pulse.Event{{Kind: "start", Step: 3, Score: 0.50001}}, whole)
	assert.Empty(t, problem)
	for _, streamed := range [][]pulse.Event{nil, {{Kind: "start", Step: 4, Score: 0.5}}, {{Kind: "start", Step: 3, Score: 0.6}}} {
		_, problem := judge{rule: Tolerance}.compareEvents(streamed, whole)
		assert.NotEmpty(t, problem, streamed)
	}
}

func TestGeneratedInputHasALengthThatTheModelTakes(t *testing.T) {
	g, x := signalGraph()
	g.Output("y", x.Then(tensor.Reshape(pulse.Size(pulse.Unknown), pulse.Size(7))))
	agreements, err := check(t, g)
	require.NoError(t, err)
	assert.Equal(t, 15, agreements[0].Steps)
}

// misplanned copies its input, but streams as another op does.
type misplanned struct {
	skewed
	as pulse.Op
}

func (m misplanned) Lower(l *pulsing.Lowering) []plan.View {
	return m.as.(interface {
		Lower(*pulsing.Lowering) []plan.View
	}).Lower(l)
}

// stepGraph runs a step model of five layers on a cycle through its state, with op in one of them.
func stepGraph(wrong int, op pulse.Op) *pulse.Graph {
	step, scalar := pulse.NewGraph(), pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1)}
	x, w := step.Source("x", scalar), step.Source("state", scalar)
	for layer := range 5 {
		step.Label(fmt.Sprint("layer", layer))
		w = step.Add(tensor.Add(), w, x).Then(tensor.Mul(), step.Scalar(0.9))
		if layer == wrong {
			w = w.Then(op)
		}
	}
	step.Output("y", w.Then(tensor.Tanh()))
	step.Output("next", w)

	g, signal := signalGraph()
	g.Label("model")
	g.Output("y", signal.Then(tensor.Unsqueeze(1)).Then(submodel.Scan(step, submodel.Carry{Pairs: map[string]string{"next": "state"}})))
	return g
}

func TestTheWrongNodeIsFoundInsideAStepModel(t *testing.T) {
	for wrong := range 5 {
		_, err := check(t, stepGraph(wrong, misplanned{as: tensor.Elementwise("Sin")}))
		require.ErrorIs(t, err, fault.Mismatch)
		assert.Regexp(t, fmt.Sprintf(`first node that differs is node "layer%d" \(Skewed.*within node "model"`, wrong), err.Error())
	}
}

func TestErrorsThatAddUpInTheStateAreToldApart(t *testing.T) {
	// Near 0.08, the sine of a value is less than the value by 8.5e-5.
	step, scalar := pulse.NewGraph(), pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1)}
	x, state := step.Source("x", scalar), step.Source("state", scalar)
	sum := step.Add(tensor.Add(), state, x.Then(tensor.Mul(), step.Scalar(0))).Then(misplanned{as: tensor.Elementwise("Sin")})
	step.Output("y", sum)
	step.Output("next", sum)
	g, signal := signalGraph()
	g.Output("y", signal.Then(tensor.Unsqueeze(1)).Then(submodel.Scan(step, submodel.Carry{Pairs: map[string]string{"next": "state"}}), g.Const(pulse.Floats([]float32{0.08}, 1))))
	_, err := check(t, g)
	assert.ErrorContains(t, err, "add up in the state")
}

func TestALongInputFindsALateFault(t *testing.T) {
	g, x := signalGraph()
	g.Label("late")
	g.Output("y", x.Then(onceAt(100_000, 0.01)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	rows, err := Generate(g, model, 0, 1)
	require.NoError(t, err)
	_, err = Check(t.Context(), g, model, rows, []int{1})
	require.NoError(t, err)

	_, err = CheckLong(t.Context(), g, model, rows, LongLength(g, model))
	require.ErrorIs(t, err, fault.Mismatch)
	assert.Regexp(t, `long input.*step 100000 .*node "late"`, err.Error())
}

func TestAnOffsetDoesNotWidenTheBoundOnExpectedOutputs(t *testing.T) {
	g, x := signalGraph()
	counts := quant.Format{Type: pulse.Int8, Scale: 0.02}
	g.Output("y", x.Then(quant.Quantize(counts, quant.ONNX)).Then(quant.Dequantize(counts)).Then(tensor.Add(), g.Scalar(-10)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	against := func(values ...float32) error {
		e := Expected{arrays: map[string]*pulse.Tensor{"y": pulse.Floats(values)}}
		_, err := e.Check(t.Context(), g, model, []*pulse.Tensor{pulse.Floats([]float32{-1, 0, 1})})
		return err
	}
	require.NoError(t, against(-11.3, -10, -9))
	require.ErrorContains(t, against(-9, -10, -11), "--bound")
	require.ErrorContains(t, against(-10, -10, -10), "past the bound")
}

func TestRules(t *testing.T) {
	counts := quant.Format{Type: pulse.Int8, Scale: 0.02}
	rounded := func(x *pulse.Wire, rules quant.Rules) *pulse.Wire {
		return x.Then(quant.Quantize(counts, rules)).Then(quant.Dequantize(counts))
	}
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})
	g.Output("float", x.Then(tensor.Tanh()))
	g.Output("integer", rounded(x, quant.LiteRT))
	g.Output("onnx", rounded(x, quant.ONNX))
	g.Output("float tail", rounded(x, quant.LiteRT).Then(tensor.Tanh()))
	g.Output("float head", rounded(x.Then(tensor.Tanh()), quant.LiteRT))
	agreements, err := check(t, g)
	require.NoError(t, err)
	origins := lineagesOf(g, lineage{})
	for i, want := range [][2]Rule{{Tolerance, Tolerance}, {Equal, Equal}, {Equal, Bound}, {Tolerance, Tolerance}, {Bound, Bound}} {
		require.Equal(t, want, [2]Rule{agreements[i].Rule, origins[i].rule(true)}, agreements[i].Output)
	}
	require.Zero(t, agreements[1].Tolerance)
	require.InDelta(t, 2*counts.Scale, agreements[4].Tolerance, 1e-6, "twice what a moved input does, which is one count")

	g.Output("wrong", rounded(x.Then(onceAt(5, 0.5)), quant.LiteRT))
	_, err = check(t, g)
	require.ErrorContains(t, err, "past the bound")
	_, problem := judge{rule: Equal}.compareRows(pulse.Floats([]float32{1, 2}), pulse.Floats([]float32{1, 2.00001}), onTheWhole)
	require.Contains(t, problem, "must give the same")
}
