package bench

import (
	"context"
	"math"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

func load(t *testing.T, m *onnxtest.Model, rate int) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.Load(t.Context(), m.Write(t), pipeline.Options{Rate: rate})
	require.NoError(t, err)
	return p
}

// convolution takes 2 channels to 3, with 40 taps, a stride of 4 and no padding.
func convolution(t *testing.T, rate int) *pipeline.Pipeline {
	var m onnxtest.Model
	weights := pulse.NewTensor(pulse.Float32, 3, 2, 40)
	for i := range weights.Floats {
		weights.Floats[i] = float32(i%7 + 1)
	}
	m.Output("y", m.Op("Conv", onnxtest.Attrs{"strides": []int{4}}, m.Input("x", 1, 2, "T"), m.Const(weights)))
	return load(t, &m, rate)
}

// mixed adds a slow input of indices to a fast one of floats.
func mixed(t *testing.T) *pipeline.Pipeline {
	var m onnxtest.Model
	pooled := m.Op("AveragePool", onnxtest.Attrs{"kernel_shape": []int{3}, "strides": []int{3}}, m.Input("fast", 1, 1, "3*T"))
	picked := m.Op("Gather", nil, m.Const(pulse.Floats([]float32{10, 20})), m.TypedInput("index", pulse.Int64, 1, 1, "T"))
	m.Output("y", m.Op("Add", nil, pooled, picked))
	return load(t, &m, 0)
}

func rig(t *testing.T, p *pipeline.Pipeline, load Workload) *Rig {
	t.Helper()
	r, err := NewRig(t.Context(), p, Synthesize(p), load)
	require.NoError(t, err)
	return r
}

// spy passes rows on to an engine, and shows them to a test.
type spy struct {
	engine
	see func(stream int, words []float32)
}

func (s spy) add(stream, input int, words []float32) error {
	s.see(stream, words)
	return s.engine.add(stream, input, words)
}

func watch(r *Rig, see func(stream int, words []float32)) {
	r.lanes[0].engine = spy{r.lanes[0].engine, see}
}

func TestEveryPulseIsCountedAndConsumed(t *testing.T) {
	p := convolution(t, 1000)
	for _, load := range []Workload{{Streams: 1}, {Streams: 5}, {Streams: 5, Cores: min(2, runtime.GOMAXPROCS(0))}} {
		result, err := rig(t, p, load).Measure(t.Context(), Span{Pulses: 5001})
		require.NoError(t, err)
		assert.Equal(t, 4, result.Pulse, "the hop")
		assert.EqualValues(t, 5001*load.Streams, result.Pulses)
		assert.Equal(t, result.Pulses, result.OutputRows, "start-up is over, so each pulse gives a row")
		assert.Zero(t, result.AllocsPerPulse)
		times := result.PerPulse
		assert.IsNonDecreasing(t, []float64{0, times.P50, times.P90, times.P99, times.P999, times.Max})
		assert.InDelta(t, times.Mean/4e6, result.RealTimeFactor, 1e-12)
	}
}

func TestBatchTimeIsDividedByItsStreams(t *testing.T) {
	r := rig(t, convolution(t, 0), Workload{Streams: 8})
	r.batchTime = time.Hour
	watch(r, func(int, []float32) { time.Sleep(time.Millisecond) })
	result, err := r.Measure(t.Context(), Span{Pulses: 3})
	require.NoError(t, err)
	assert.GreaterOrEqual(t, result.PerPulse.P50, 1e6)
	assert.InEpsilon(t, 1e9/result.PulsesPerSecond, result.PerPulse.Mean, 0.01)
	assert.Zero(t, result.RealTimeFactor, "the rate is not known")
}

func TestAllocationsAreSeen(t *testing.T) {
	r := rig(t, convolution(t, 0), Workload{})
	var kept []float32
	watch(r, func(_ int, words []float32) { kept = make([]float32, 64+len(words)) })
	result, err := r.Measure(t.Context(), Span{Pulses: 2000})
	require.NoError(t, err)
	assert.InDelta(t, 1, result.AllocsPerPulse, 0.05)
	assert.NotEmpty(t, kept)
}

func TestOnlyBriefPulsesAreGrouped(t *testing.T) {
	assert.Equal(t, 1, pulsesPerSample(time.Minute))
	assert.Greater(t, 10*float64(pulsesPerSample(10*time.Nanosecond)), 49*math.Floor(clockCost()))
}

func TestSeveralInputsKeepPaceAtAnyPulse(t *testing.T) {
	p := mixed(t)
	short := Signal{pulse.NewTensor(pulse.Float32, 16, 1), pulse.Ints([]int64{0, 1, 1, 0, 1, 0}, 6, 1)}
	for _, load := range []Workload{{Pulse: 1, Streams: 1}, {Pulse: 7, Streams: 3}, {Pulse: 100, Streams: 2}} {
		for _, signal := range []Signal{Synthesize(p), short} {
			r, err := NewRig(t.Context(), p, signal, load)
			require.NoError(t, err)
			result, err := r.Measure(t.Context(), Span{Pulses: 300})
			require.NoError(t, err)
			assert.EqualValues(t, 100*load.Pulse*load.Streams, result.OutputRows)
		}
	}
}

func TestInputVariesUnlessSilent(t *testing.T) {
	for silent, want := range map[bool]int{false: 6, true: 1} {
		r, seen := rig(t, convolution(t, 0), Workload{Streams: 2, Silent: silent}), map[float32]bool{}
		watch(r, func(_ int, words []float32) { seen[words[0]] = true })
		_, err := r.Measure(t.Context(), Span{Pulses: 3})
		require.NoError(t, err)
		assert.Len(t, seen, want)
		assert.Equal(t, silent, seen[0])
	}
}

func TestAStallMakesLaterPulsesLate(t *testing.T) {
	r, stall := rig(t, convolution(t, 4000), Workload{}), 30*time.Millisecond
	watch(r, func(int, []float32) { time.Sleep(stall); stall = 0 })
	result, err := r.Pace(t.Context(), Span{Pulses: 40})
	require.NoError(t, err)
	assert.GreaterOrEqual(t, result.Paced.Late, int64(28))
	assert.Greater(t, result.Paced.Latency.P50, 9e6)
	assert.LessOrEqual(t, result.PulsesPerSecond, 1000.0, "no pulse runs before it is due")
}

func TestProfileCountsWorkPerPulseOfOneStream(t *testing.T) {
	for pulseRows, want := range map[int]float64{2: 120, 4: 240, 12: 720} {
		profile, err := rig(t, convolution(t, 0), Workload{Pulse: pulseRows, Streams: 3}).Profile(t.Context(), Span{Pulses: 30})
		require.NoError(t, err)
		var work float64
		for _, step := range profile.Steps {
			work += step.MultiplyAdds
			assert.Positive(t, step.Calls, step.Kernel)
		}
		assert.InDelta(t, want, work, 1e-9)
		assert.Positive(t, profile.Peak)
		assert.Positive(t, profile.IntPeak)
	}
}

func TestArraysAreReadInTheModelsLayout(t *testing.T) {
	p, path := convolution(t, 0), filepath.Join(t.TempDir(), "in.npz")
	read := func(name string, shape ...int) (Signal, error) {
		require.NoError(t, signal.WriteNPZ(path, map[string]*pulse.Tensor{name: pulse.Floats([]float32{1, 2, 3, 4, 5, 6}, shape...)}))
		return ReadSignal(p, path)
	}
	rows, err := read("x", 1, 2, 3)
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 4, 2, 5, 3, 6}, rows[0].Floats)
	_, err = read("x", 1, 3, 2)
	assert.ErrorIs(t, err, fault.InputShape)
	_, err = read("other", 1, 2, 3)
	assert.ErrorContains(t, err, `no array for input "x"`)
}

func TestRecordingsAreResampled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.wav")
	w, err := signal.Create(path, signal.WriteOptions{Shape: []int{2}, Rate: 8000})
	require.NoError(t, err)
	require.NoError(t, w.Write(make([]float32, 2*3000)))
	require.NoError(t, w.Commit())
	rows, err := ReadSignal(convolution(t, 16000), path)
	require.NoError(t, err)
	assert.Equal(t, []int{6000, 2}, rows[0].Shape)
	_, err = ReadSignal(mixed(t), path)
	assert.ErrorIs(t, err, fault.InputShape)
}

func TestRefusals(t *testing.T) {
	p := convolution(t, 0)
	for _, load := range []Workload{{Pulse: -1}, {Pulse: 1 << 30}, {Streams: 1 << 30}, {Cores: -1}, {Streams: 9999, Cores: 9999}} {
		_, err := NewRig(t.Context(), p, Synthesize(p), load)
		assert.ErrorIs(t, err, fault.BadOption, "%+v", load)
	}
	_, err := NewRig(t.Context(), p, Signal{pulse.NewTensor(pulse.Float32, 0, 2)}, Workload{})
	assert.ErrorIs(t, err, fault.InputLength)
	_, err = NewRig(t.Context(), p, Signal{pulse.NewTensor(pulse.Int64, 4, 2)}, Workload{})
	assert.ErrorIs(t, err, fault.InputShape)
	_, err = NewRig(t.Context(), mixed(t), Signal{pulse.NewTensor(pulse.Float32, 3, 1), pulse.Ints([]int64{5}, 1, 1)}, Workload{Streams: 2})
	assert.ErrorIs(t, err, fault.BadValue, "a stream that fails is not timed")

	r := rig(t, p, Workload{})
	_, err = r.Measure(t.Context(), Span{})
	assert.ErrorIs(t, err, fault.BadOption)
	_, err = r.Pace(t.Context(), Span{Pulses: 1})
	assert.ErrorContains(t, err, "--rate")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.Measure(ctx, Span{Duration: time.Hour})
	assert.ErrorIs(t, err, context.Canceled)
}
