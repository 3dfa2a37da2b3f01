package pulse_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// smoother is a moving average along the first axis, which starts from 1.
type smoother struct{ keep float32 }

const panics, fails = 666, 777 // input values

var errRejected = errors.New("rejected")

func (smoother) Name() string                                { return "Smoother" }
func (smoother) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In, nil }

func (smoother) State(in []pulse.Fact) []*pulse.Tensor {
	shape, _ := in[0].Static()
	state := pulse.NewTensor(pulse.Float32, shape[1:]...)
	for i := range state.Floats {
		state.Floats[i] = 1
	}
	return []*pulse.Tensor{state}
}

func (s smoother) Eval(c *pulse.Call) error {
	return s.Step(&pulse.Call{In: c.In, Out: c.Out, State: s.State([]pulse.Fact{c.In[0].Fact()})})
}

func (s smoother) Step(c *pulse.Call) error {
	for i, x := range c.In[0].Floats {
		switch x {
		case panics:
			panic("a bug in the op")
		case fails:
			return errRejected
		}
		average := &c.State[0].Floats[i%len(c.State[0].Floats)]
		*average = s.keep**average + (1-s.keep)*x
		c.Out[0].Floats[i] = *average
	}
	return nil
}

func smoothing() *pulse.Graph {
	g := pulse.NewGraph()
	g.Source("x", floats(pulse.Time, 2))
	g.Chain(tensor.Pad(0, pulse.Size(2), pulse.Size(1), tensor.PadReflect))
	g.Label("smooth")
	g.Output("y", g.Chain(smoother{0.75}))
	return g
}

func TestAStepperKeepsItsStateInTheStream(t *testing.T) {
	inputs := streamtest.Tensors{"x": pattern(1, 20, 2)}
	want := requireStreams(t, smoothing(), inputs)

	r := streamtest.Open(compile(t, smoothing()), inputs)
	require.NoError(t, r.Feed(5, nil))
	r.Rewind()
	require.NoError(t, r.Feed(9, nil))
	snapshot, err := r.Snapshot(nil)
	require.NoError(t, err)
	r.Reopen()
	require.NoError(t, r.Restore(snapshot))
	got, err := r.Finish(2)
	require.NoError(t, err)
	require.NoError(t, streamtest.Close(want, got))
}

func TestAFailingOpEndsOnlyItsOwnStream(t *testing.T) {
	model, good := compile(t, smoothing()), streamtest.Tensors{"x": pattern(1, 20, 2)}
	want, err := streamtest.Run(model, good, 1)
	require.NoError(t, err)
	for value, code := range map[float32]pulse.Code{panics: "running.internal", fails: "running.value"} {
		bad := pattern(1, 20, 2)
		bad.Floats[21] = value
		before, failing, after := streamtest.Open(model, good), streamtest.Open(model, streamtest.Tensors{"x": bad}), streamtest.Open(model, good)
		batch := model.NewBatch()
		for _, r := range []*streamtest.Recorder{before, failing, after} {
			require.NoError(t, r.Feed(15, batch))
		}
		batch.Run()

		requireCode(t, failing.Err(), code, `node "smooth"`)
		require.Equal(t, value == fails, errors.Is(failing.Err(), errRejected))
		require.LessOrEqual(t, failing.Rows[0], 12, "nothing is emitted from the failing row on")
		requireCode(t, failing.Write(bad.Floats[:2]), code)
		requireCode(t, failing.Flush(), code)
		_, err := failing.Snapshot(nil)
		requireCode(t, err, code)

		failing.Rewind()
		require.NoError(t, failing.Feed(5, nil), "a reset clears the error")
		for _, r := range []*streamtest.Recorder{before, after} {
			got, err := r.Finish(1)
			require.NoError(t, err)
			require.NoError(t, streamtest.Identical(want, got))
		}
	}
}

func TestAnOpWithNoStepIsRefused(t *testing.T) {
	g := pulse.NewGraph()
	g.Output("y", g.Source("x", floats(pulse.Time, 2)).Then(struct{ pulse.Op }{smoother{}}))
	_, err := ops.Compile(g)
	requireCode(t, err, "pulsing.unsupported", "Smoother", "pulse.Stepper")
}

// Another module cannot import internal packages, so this shows that a custom op needs none.
func TestAnotherModuleRegistersAnOp(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the go command")
	}
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	const module = "github.com/pulsed/pulsed"
	folder := t.TempDir()
	for name, source := range map[string]string{"go.mod": "../go.mod", "go.sum": "../go.sum", "main.go": "testdata/plugin/main.go"} {
		data, err := os.ReadFile(source)
		require.NoError(t, err)
		if name == "go.mod" {
			data = []byte(strings.Replace(string(data), module, "example.com/plugin", 1) + "\nrequire " + module + " v0.0.0\nreplace " + module + " => \"" + filepath.ToSlash(root) + "\"\n")
		}
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	var m onnxtest.Model
	m.Output("y", m.Op("PeakHold", onnxtest.Attrs{"decay": 0.5}, m.Op("Abs", nil, m.Input("x", "T"))))

	run := exec.Command("go", "run", ".", m.Write(t))
	run.Dir, run.Env = folder, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	printed, err := run.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Equal(t, "import.unsupported\nconfig.duplicate\nconfig.duplicate\n[8 4]\n[2 3]\n", string(printed))
}
