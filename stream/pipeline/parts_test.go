package pipeline

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

func npyOf(t *testing.T, x *pulse.Tensor) string {
	path := filepath.Join(t.TempDir(), "x.npy")
	require.NoError(t, signal.WriteNPY(path, x))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

const longState = 45424

// queueModel gives the first value of its state, and puts its input at the end of that.
func queueModel() string {
	m := &onnxtest.Model{}
	x, state := m.Input("x", 1), m.Input("state", longState)
	m.Named("first", "Slice", nil, []string{state, m.Ints(0), m.Ints(1)}, "first")
	m.Output("y", m.Op("Unknown", nil, "first"), 1)
	m.Output("next", m.Op("Concat", onnxtest.Attrs{"axis": 0}, m.Op("Slice", nil, state, m.Ints(1), m.Ints(longState)), x), longState)
	return string(m.Bytes())
}

func TestACutModelStartsFromAnArray(t *testing.T) {
	start := pulse.NewTensor(pulse.Float32, longState)
	copy(start.Floats, []float32{7, 8, 9})
	stage := func(path string) files {
		f := small("", "y: {type: model, file: queue.onnx, cut_outputs: first, carry: {next: state}, set: {state: "+path+"}}")
		f["queue.onnx"], f[path] = queueModel(), npyOf(t, start)
		return f
	}
	p := stage("start.npy").mustLoad(t, Options{})
	assertRows(t, []float32{7, 8, 9}, run(t, p, []float32{1, 2, 3}, every(1)).rows["y"])

	bundle := fstest.MapFS{}
	for name, text := range stage("values/Start.NPY") {
		bundle["app/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	embedded, err := Load(t.Context(), "app/p.yaml", Options{FS: bundle})
	require.NoError(t, err)
	require.Equal(t, p.Model.Hash(), embedded.Model.Hash(), "where the array lies does not count")

	start.Floats[0] = 6
	require.NotEqual(t, p.Model.Hash(), stage("start.npy").mustLoad(t, Options{}).Model.Hash())

	f := stage("start.npy")
	t.Chdir(f.write(t))
	drafted, err := Draft(t.Context(), "queue.onnx", ".", Options{
		ONNX: onnx.Options{Carry: map[string]string{"next": "state"}, Set: map[string]*pulse.Tensor{"state": start}},
		Part: onnx.Part{Outputs: []string{"first"}},
	}, Hints{SetFiles: map[string]string{"state": "start.npy"}})
	require.NoError(t, err)
	f["p.yaml"] = string(drafted)
	assertRows(t, []float32{6, 8}, run(t, f.mustLoad(t, Options{}), []float32{1, 2}, every(1)).rows["first"])
}

func TestFaultsOfArraysAndCuts(t *testing.T) {
	for settings, want := range map[string]string{
		"set: {gain: absent.npy}":             "absent.npy",
		"set: {gain: text.npy}":               "text.npy",
		"set: {gain: gain.txt}":               "expected a number, or a list of them, or a .npy file",
		"set: {gain: half.npy}":               "give whole numbers",
		"set: {gain: 1, state: three.npy}":    `the value for input "state"`,
		"set: {gain: 1}, cut_outputs: [totl]": `the nearest are ["total"`,
	} {
		f := small("channels: 2", "y: {type: model, file: total.onnx, carry: {next_state: state}, "+settings+"}")
		f["text.npy"], f["half.npy"], f["three.npy"] = "1, 2", npyOf(t, pulse.Floats([]float32{0.5})), npyOf(t, pulse.Floats([]float32{1, 2, 3}))
		_, err := f.load(t, Options{})
		require.ErrorContains(t, err, want, settings)
	}
}
