package main

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
)

// tableClassifier scores the classes "hot" and "=wet" by the columns heat and water. A missing heat is 5.
func tableClassifier(t *testing.T) string {
	m, classes := &onnxtest.Model{}, onnxtest.Attrs{"classlabels_strings": []string{"hot", "=wet"}}
	heat := m.Op("ai.onnx.ml::Imputer", onnxtest.Attrs{"imputed_value_floats": []float64{5}, "replaced_value_float": math.NaN()}, m.Input("heat", "N", 1))
	water := m.Op("ai.onnx.ml::Imputer", onnxtest.Attrs{"imputed_value_floats": []float64{0}, "replaced_value_float": math.NaN()}, m.Input("water", "N", 1))
	m.Named("join", "Concat", onnxtest.Attrs{"axis": 1}, []string{heat, water}, "features")
	results := m.Ops("ai.onnx.ml::LinearClassifier", onnxtest.Attrs{"coefficients": []float64{1, 0, 0, 1}, "classlabels_strings": classes["classlabels_strings"]}, 2, "features")
	m.TypedOutput("label", results[0], 0)
	m.TypedOutput("score", m.Op("ai.onnx.ml::ZipMap", classes, results[1]), 0)
	return m.Write(t)
}

const readings = "water,note,heat\n1,a,2\n3,b,2\n3,c,NaN\n"

func TestAClassifierNamesItsClasses(t *testing.T) {
	model, input := tableClassifier(t), scratchFile(t, "in.csv", readings)
	require.Equal(t, "step,label,score_hot,score_=wet\n0,hot,2,1\n1,'=wet,2,3\n2,hot,5,3\n", invoke(t, "run", model, input).succeeds())
	lines := scratchPath(t, "out.jsonl")
	invoke(t, "run", model, input, "-o", lines).succeeds()
	require.Contains(t, textOf(t, lines), `{"output":"label","step":1,"values":[1],"label":"=wet"}`)
	require.Equal(t, pulse.Ints([]int64{0, 1, 0}), runToArrays(t, model, input)["label"])
	require.Contains(t, invoke(t, "inspect", model).succeeds(), "0 = hot, 1 = =wet")
	invoke(t, "run", model, scratchFile(t, "in.csv", "heat,water\ninf,1\n")).fails(fault.NonFinite)
}

func TestAClassifiersDraftGivesEvents(t *testing.T) {
	model := tableClassifier(t)
	draft := invoke(t, "init", model, "-o", "-", "--rate", "1").succeeds()
	draft = regexp.MustCompile(`file: .*`).ReplaceAllLiteralString(draft, "file: "+strconv.Quote(model))
	require.Contains(t, draft, "columns: [heat, water]")
	for _, stage := range []string{"{type: classify}", "{type: classify, from: model.score}"} {
		text := strings.Replace(draft, "outputs:\n", "  events: "+stage+"\noutputs:\n  events: events\n", 1)
		printed := invoke(t, "run", scratchFile(t, "p.yaml", text), scratchFile(t, "in.csv", readings)).succeeds()
		require.Regexp(t, `(?s)0.000 s +start +hot.*1.000 s +start +=wet.*2.000 s +start +hot`, printed)
	}
}

func TestCommandsCutAModel(t *testing.T) {
	model := tableClassifier(t)
	require.Regexp(t, `\* features +f32 +\[T, 2\] +Concat`, invoke(t, "inspect", model, "--tensors").succeeds())
	require.Contains(t, invoke(t, "inspect", model, "--tensors", "--json").succeeds(), `"node": "join"`)
	require.Equal(t, []float32{2, 1, 2, 3, 5, 3}, runToArrays(t, model, scratchFile(t, "in.csv", readings), "--cut-output", "features")["features"].Floats)
	require.Contains(t, invoke(t, "run", model, scratchFile(t, "in.csv", "1,2\n"), "--cut-input", "features").succeeds(), "0,'=wet,1,2")
	invoke(t, "verify", model, "--cut-input", "feature").fails(fault.UnknownName, `the nearest are ["features"`)
	invoke(t, "inspect", "silero-vad", "--tensors").fails(fault.BadOption, "is a pipeline")
	invoke(t, "inspect", "silero-vad", "--cut-output", "x").fails(fault.BadOption, "is a pipeline")
}
