package pipeline

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/models"
)

type files map[string]string

// write saves files in a new folder, and returns it.
func (f files) write(t testing.TB) string {
	folder := t.TempDir()
	for name, text := range f {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	return folder
}

// load loads p.yaml, and never downloads.
func (f files) load(t testing.TB, opts Options) (*Pipeline, error) {
	opts.Store = models.Store{Dir: t.TempDir(), Cache: t.TempDir(), Offline: true}
	return Load(t.Context(), filepath.Join(f.write(t), "p.yaml"), opts)
}

func (f files) mustLoad(t testing.TB, opts Options) *Pipeline {
	t.Helper()
	p, err := f.load(t, opts)
	require.NoError(t, err)
	return p
}

type results struct {
	rows   streamtest.Tensors
	events map[string][]pulse.Event
}

func collect(p *Pipeline) (results, func(pulse.Output)) {
	r, ports := results{streamtest.Tensors{}, map[string][]pulse.Event{}}, p.Model.Outputs()
	for _, port := range ports {
		if port.Type != pulse.Events {
			r.rows[port.Name] = &pulse.Tensor{Type: port.Type, Shape: append([]int{0}, port.Row...)}
		}
	}
	return r, func(out pulse.Output) {
		name := ports[out.Port].Name
		if x := r.rows[name]; x != nil {
			x.Floats, x.Ints, x.Shape[0] = append(x.Floats, out.Floats...), append(x.Ints, out.Ints...), x.Shape[0]+out.Rows
		} else {
			r.events[name] = append(r.events[name], out.Event)
		}
	}
}

func every(rows int) func() int { return func() int { return rows } }

// run streams samples in pieces of as many rows as cut says.
func run(t testing.TB, p *Pipeline, samples []float32, cut func() int) results {
	t.Helper()
	r, receive := collect(p)
	s, width := p.Model.Open(receive), p.Model.Inputs()[0].Width()
	for len(samples) > 0 {
		n := min(cut()*width, len(samples))
		require.NoError(t, s.Write(samples[:n]))
		samples = samples[n:]
	}
	require.NoError(t, s.Flush())
	return r
}

// runRestoring passes a stream back and forth between two pipelines, through a snapshot after every piece.
func runRestoring(t testing.TB, p, other *Pipeline, samples []float32, rows int) results {
	t.Helper()
	r, receive := collect(p)
	s, width := p.Model.Open(receive), p.Model.Inputs()[0].Width()
	for len(samples) > 0 {
		n := min(rows*width, len(samples))
		require.NoError(t, s.Write(samples[:n]))
		snapshot, err := s.Snapshot(nil)
		require.NoError(t, err)
		samples, p, other = samples[n:], other, p
		s = p.Model.Open(receive)
		require.NoError(t, s.Restore(snapshot))
	}
	require.NoError(t, s.Flush())
	return r
}

func worstError(want, got *pulse.Tensor) (worst float64) {
	for i := range min(len(want.Floats), len(got.Floats)) {
		worst = max(worst, math.Abs(float64(want.Floats[i]-got.Floats[i])))
	}
	return worst
}

// assertRows compares the values of an output, within the project's tolerance.
func assertRows(t testing.TB, want []float32, got *pulse.Tensor) {
	t.Helper()
	require.NotNil(t, got)
	require.NoError(t, streamtest.Close(streamtest.Tensors{"y": pulse.Floats(want, len(want))}, streamtest.Tensors{"y": pulse.Floats(got.Floats, len(got.Floats))}),
		"got %v", got.Floats[:min(len(got.Floats), 20)])
}

// sumModel adds the 3 channels of [B, 3, T] over two steps, and gives that and its negative.
func sumModel() string {
	m := &onnxtest.Model{}
	sum := m.Op("Conv", onnxtest.Attrs{"pads": []int{1, 0}}, m.Input("imu", "B", 3, "T"), m.Const(pulse.Floats([]float32{1, 1, 1, 1, 1, 1}, 1, 3, 2)))
	m.Output("sum", sum, "B", 1, "T")
	m.Output("negative", m.Op("Neg", nil, sum), "B", 1, "T")
	return string(m.Bytes())
}

// totalModel is a step model that adds gain × x to its state, and gives that.
func totalModel() string {
	m := &onnxtest.Model{}
	x, state := m.Input("x", 1, 2), m.Input("state", 1, 2)
	gain := m.Op("Cast", onnxtest.Attrs{"to": 1}, m.TypedInput("gain", pulse.Int64, 1))
	total := m.Op("Add", nil, state, m.Op("Mul", nil, x, gain))
	m.Output("total", m.Op("Identity", nil, total), 1, 2)
	m.Output("next_state", total, 1, 2)
	return string(m.Bytes())
}

// meanModel averages [1, steps] over time, so it streams only in windows.
func meanModel(steps any) string {
	m := &onnxtest.Model{}
	m.Output("mean", m.Op("ReduceMean", nil, m.Input("x", 1, steps), m.Ints(1)), 1, 1)
	return string(m.Bytes())
}

// centreModel takes from each step of [1, T] the mean of all.
func centreModel() string {
	m := &onnxtest.Model{}
	x := m.Input("x", 1, "T")
	m.Output("y", m.Op("Sub", nil, x, m.Op("ReduceMean", nil, x, m.Ints(1))), 1, "T")
	return string(m.Bytes())
}

// small returns a pipeline of one input x and the output y, with the models above beside it.
func small(input string, stages ...string) files {
	return files{
		"p.yaml":   "version: 1\ninputs:\n  x: {" + input + "}\nstages:\n  " + strings.Join(stages, "\n  ") + "\noutputs: [y]\n",
		"sum.onnx": sumModel(), "total.onnx": totalModel(), "mean.onnx": meanModel(4), "centre.onnx": centreModel(),
	}
}
