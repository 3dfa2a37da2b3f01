package inspect

import (
	"fmt"
	"html"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// conv adds a convolution of two channels that keeps the length, but for its stride.
func conv(m *onnxtest.Model, name, x string, behind, ahead, stride int) string {
	taps, out := behind+ahead+1, fmt.Sprintf("%s after %s", name, x)
	weights := make([]float32, 2*2*taps)
	for i := range weights {
		weights[i] = float32(i*i%7 + len(out))
	}
	m.Named(name, "Conv", onnxtest.Attrs{"pads": []int{behind, ahead}, "strides": []int{stride}}, []string{x, m.Const(pulse.Floats(weights, 2, 2, taps))}, out)
	return out
}

func add(m *onnxtest.Model, name string, inputs ...string) string {
	m.Named(name, "Add", nil, inputs, name)
	return name
}

func load(t *testing.T, m *onnxtest.Model, options pipeline.Options) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.Load(t.Context(), m.Write(t), options)
	require.NoError(t, err)
	return p
}

// explain also checks what holds for every model: that the parts add up to the whole.
func explain(t *testing.T, p *pipeline.Pipeline) Report {
	t.Helper()
	pulsed, err := pulse.RunPasses(p.Graph, ops.Passes(), nil)
	require.NoError(t, err)
	r := Explain(p, pulsed)
	var state int
	for _, part := range r.State {
		state += part.Bytes
	}
	for _, parts := range [][]Part{r.Nodes, r.Stages} {
		var sum Part
		for _, part := range parts {
			sum.StateBytes, sum.WeightBytes, sum.MultiplyAdds = sum.StateBytes+part.StateBytes, sum.WeightBytes+part.WeightBytes, sum.MultiplyAdds+part.MultiplyAdds
		}
		if parts != nil {
			require.Equal(t, Part{StateBytes: state, WeightBytes: r.WeightBytes, MultiplyAdds: r.MultiplyAdds}, sum)
		}
	}
	var added float64
	for _, change := range r.Latency.Changes {
		added += change.InputSteps
	}
	require.InDelta(t, r.Latency.InputSteps, added, 1e-9)
	return r
}

func marked(parts []Part) (names []string) {
	for _, part := range parts {
		if part.OnPath {
			names = append(names, part.Name)
		}
	}
	return names
}

func textOf(t *testing.T, r Report, detail Detail) string {
	var text strings.Builder
	require.NoError(t, r.WriteText(&text, detail))
	return text.String()
}

// branches has a long branch that looks 2 steps ahead, and a short one that looks 3.
func branches(lateFirst bool) *onnxtest.Model {
	var m onnxtest.Model
	x := m.Input("x", 1, 2, "T")
	inputs := []string{conv(&m, "early2", conv(&m, "early1", x, 4, 1, 1), 1, 1, 1), conv(&m, "late", x, 0, 3, 1)}
	if lateFirst {
		slices.Reverse(inputs)
	}
	m.Output("y", conv(&m, "head", add(&m, "sum", inputs...), 1, 1, 1))
	return &m
}

func TestThePathFollowsTheLatestBranch(t *testing.T) {
	for _, lateFirst := range []bool{false, true} {
		r := explain(t, load(t, branches(lateFirst), pipeline.Options{Rate: 500}))
		require.Equal(t, []string{"late", "sum", "head"}, marked(r.Nodes))
		require.Equal(t, &Latency{"y", Span{4, new(8.0)}, []Change{{"late", Span{3, new(6.0)}}, {"head", Span{1, new(2.0)}}}}, r.Latency)
		require.Empty(t, r.Stages)

		text := textOf(t, r, Detail{Nodes: true})
		require.Regexp(t, `latency +4 steps \(8 ms\) of look-ahead, at output y`, text)
		require.Regexp(t, `\n\* late +Conv +\[1, 2, T\] +500 Hz +3 steps \(6 ms\) +24 B +16 +\w+_1x8x2`, text)
		require.Regexp(t, `\n  early2 +Conv +\[1, 2, T\] +500 Hz +2 steps \(4 ms\) +16 B +12 `, text)
	}
}

func TestPaddingAtTheEndIsNoMereWait(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", 1, 2, "T")
	m.Named("pad", "Pad", nil, []string{m.Op("Slice", nil, x, m.Ints(3), m.Ints(1<<40), m.Ints(2)), m.Ints(0, 0, 0, 0, 0, 3)}, "shifted")
	m.Output("y", add(&m, "sum", conv(&m, "early", x, 1, 1, 1), "shifted"))
	require.Equal(t, []Change{{"pad", Span{InputSteps: 3}}}, explain(t, load(t, &m, pipeline.Options{})).Latency.Changes)
}

func TestOutputsCompareInTimeAndNotInSteps(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", 1, 2, "T")
	m.Output("fast", conv(&m, "fine", x, 0, 5, 1))
	m.Output("slow", conv(&m, "coarse", conv(&m, "down", x, 3, 0, 4), 0, 2, 1))
	r := explain(t, load(t, &m, pipeline.Options{}))
	require.Equal(t, "slow", r.Latency.Output)
	require.Equal(t, []string{"down", "coarse"}, marked(r.Nodes))
	require.Equal(t, Signal{Type: "f32", Row: []int{1, 2}, Axis: 2, Steps: 1, Per: 4, Lookahead: 2}, r.Nodes[2].Signal)
}

func TestNodesOfOneNameStayApart(t *testing.T) {
	var m onnxtest.Model
	m.Output("y", conv(&m, "same", m.Op("Tanh", nil, conv(&m, "same", m.Input("x", 1, 2, "T"), 1, 0, 1)), 4, 0, 1))
	nodes := explain(t, load(t, &m, pipeline.Options{})).Nodes
	require.Len(t, nodes, 3)
	require.Equal(t, []float64{8, 20}, []float64{nodes[0].MultiplyAdds, nodes[2].MultiplyAdds})
}

func TestStagesOfAPipeline(t *testing.T) {
	files := fstest.MapFS{"net.onnx": {Data: branches(false).Bytes()}, "p.yaml": {Data: []byte(`version: 1
inputs:
  sensor: {rate: 100, channels: 2}
stages:
  aside: {type: scale, factor: 3}
  net: {type: model, file: net.onnx, from: sensor}
  alarm: {type: segments, labels: [a, b]}
outputs: [aside, alarm]
`)}}
	p, err := pipeline.Load(t.Context(), "p.yaml", pipeline.Options{FS: files})
	require.NoError(t, err)
	r := explain(t, p)
	require.Equal(t, []string{"net", "alarm"}, marked(r.Stages))
	require.Equal(t, Span{4, new(40.0)}, r.Latency.Span, "the step that closes open segments delays no event")
	text := textOf(t, r, Detail{})
	require.Regexp(t, `\n  aside +\[T, 2\] +100 Hz +0 steps \(0 ms\) +- +- +Mul\n\* net +\[T, 2\] +100 Hz +4 steps \(40 ms\) +\d+ B +64 `, text)
	require.Regexp(t, `\nnet/late +3 steps \(30 ms\)`, text)
	require.NotContains(t, text, "early")
}

func TestTheDefaultTextStaysShort(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", 1, 2, "T")
	for i := range 40 {
		x = conv(&m, fmt.Sprint("layer", i), x, i, 1+8*(i%20/19), 1)
	}
	m.Output("y", x)
	r := explain(t, load(t, &m, pipeline.Options{Rate: 1000}))
	text := textOf(t, r, Detail{})
	require.Less(t, strings.Count(text, "\n"), 28, text)
	require.Regexp(t, `layer19 +9 steps \(9 ms\)\nlayer39 +9 steps \(9 ms\)\n35 other nodes; see --nodes +35 steps \(35 ms\)`, text)
	require.Equal(t, 2*40, strings.Count(textOf(t, r, Detail{Nodes: true}), "layer"))
}

func dotOf(t *testing.T, p *pipeline.Pipeline, pass string) string {
	g, err := GraphAfter(p.Graph, pass)
	require.NoError(t, err)
	return Dot(g)
}

func TestDotMarksThePathAndFeedback(t *testing.T) {
	p := load(t, branches(false), pipeline.Options{})
	require.NotContains(t, dotOf(t, p, "typed"), "color=red")
	dot := dotOf(t, p, "pulse")
	require.Regexp(t, `Conv.*\\nlate\\n.*color=red`, dot)
	require.NotRegexp(t, `(Conv|Taps).*\\nearly.*color=red`, dot)
	redNodes, redEdges := regexp.MustCompile(`\t\w+ \[.*color=red`), regexp.MustCompile(`->.*color=red`)
	require.Len(t, redEdges.FindAllString(dot, -1), len(redNodes.FindAllString(dot, -1))-1, "the path is unbroken")

	var m onnxtest.Model
	m.Named("slow", "Tanh", nil, []string{m.Input("x", 1, 2)}, "squashed")
	m.Output("y", add(&m, "sum", m.Op("Neg", nil, m.Op("Neg", nil, m.Input("state", 1, 2))), "squashed"), 1, 2)
	m.Output("next", "sum", 1, 2)
	p = load(t, &m, pipeline.Options{ONNX: onnx.Options{Carry: map[string]string{"next": "state"}}})
	require.Equal(t, 1, strings.Count(dotOf(t, p, "pulse"), "style=dashed"))
	require.Contains(t, marked(explain(t, p).Nodes), "model/slow", "the path follows the signal, and not the state")
}

func TestNamesFromAFileStayText(t *testing.T) {
	const name, shown = "a\"]; b [URL=\"c\\N <b>&amp;{x|y}\t\x1b[2J\\", `a"]; b [URL="c\N <b>&amp;{x|y}\t\x1b[2J\`
	var m onnxtest.Model
	m.Output(name+"out", conv(&m, strings.Repeat("long", 5000), conv(&m, name, m.Input(name+"in", 1, 2, "T"), 0, 1, 1), 0, 0, 1))
	p := load(t, &m, pipeline.Options{})
	for _, text := range []string{textOf(t, explain(t, p), Detail{Nodes: true, Plan: true}), Text(p.Graph)} {
		require.Contains(t, text, shown)
		require.NotContains(t, text, "\x1b")
	}
	dot := dotOf(t, p, "typed")
	require.Contains(t, dot, `label="a\"]; b [URL=\"c\\N <b>&amp;amp;{x|y}\\t\\x1b[2J\\in"`)

	if _, err := exec.LookPath("dot"); err != nil {
		t.Skip("Graphviz is not installed")
	}
	command := exec.CommandContext(t.Context(), "dot", "-Tsvg")
	command.Stdin = strings.NewReader(dot)
	svg, err := command.Output()
	require.NoError(t, err)
	require.Equal(t, 4, strings.Count(string(svg), `class="node"`))
	require.Equal(t, 3, strings.Count(html.UnescapeString(string(svg)), shown))
}
