package dsp_test

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

var wakeWordFrontEnd = dsp.MicroFrontEnd{Size: 480, Hop: 160, Bands: 40, Rate: 16000, Low: 125, High: 7500}

func microGraph(settings dsp.MicroFrontEnd, row ...int) *pulse.Graph {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(append([]int{pulse.Time}, row...)...)})
	g.Output("y", x.Then(dsp.MicroFeatures(settings)))
	return g
}

func microModel(t testing.TB, settings dsp.MicroFrontEnd) *pulse.Model {
	t.Helper()
	model, err := ops.Compile(microGraph(settings))
	require.NoError(t, err)
	return model
}

// hardSound returns the sound of tools/export_micro_features.py, and the features under each setting.
func hardSound(t testing.TB) (sound *pulse.Tensor, features streamtest.Tensors) {
	t.Helper()
	features, err := signal.ReadNPZ(cmp.Or(os.Getenv("PULSE_MICRO_FEATURES"), "testdata/micro_features.npz"))
	require.NoError(t, err)
	sound = pulse.NewTensor(pulse.Float32, features["sound"].Len())
	for i := range sound.Floats {
		sound.Floats[i] = float32(features["sound"].Int(i)) / 32768
	}
	delete(features, "sound")
	return sound, features
}

func TestMicroFeaturesEqualTheLibrarysHoweverTheSoundIsCut(t *testing.T) {
	sound, features := hardSound(t)
	require.Len(t, features, 7)
	for name, want := range features {
		var s dsp.MicroFrontEnd
		_, err := fmt.Sscan(strings.ReplaceAll(name, "_", " "), &s.Rate, &s.Size, &s.Hop, &s.Bands, &s.Low, &s.High)
		require.NoError(t, err)
		whole, err := microGraph(s).Eval(streamtest.Tensors{"x": sound})
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(streamtest.Tensors{"y": want}, whole), name)

		r := streamtest.Open(microModel(t, s), streamtest.Tensors{"x": sound})
		for r.Left() > sound.Len()/2 {
			require.NoError(t, r.Feed(997, nil))
			snapshot, err := r.Snapshot(nil)
			require.NoError(t, err)
			r.Reopen()
			require.NoError(t, r.Restore(snapshot))
		}
		streamed, err := r.Finish(61)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(whole, streamed), name)
	}
}

func TestMicroFeaturesRoundAndClipTheSoundTo16Bits(t *testing.T) {
	const step = 1.0 / 32768
	infinity := float32(math.Inf(1))
	given := []float32{1, 7, -1.5, 0.4 * step, -0.6 * step, 1e30, -500, -1e30, infinity, -infinity, 0.25}
	meant := []float32{1 - step, 1 - step, -1, 0, -step, 1 - step, -1, -1, 1 - step, -1, 0.25}
	for i := range given {
		var results [2]streamtest.Tensors
		for j, peak := range []float32{given[i], meant[i]} {
			x := pulse.NewTensor(pulse.Float32, 480)
			x.Floats[100], x.Floats[239] = 0.001, peak
			var err error
			results[j], err = microGraph(wakeWordFrontEnd).Eval(streamtest.Tensors{"x": x})
			require.NoError(t, err)
		}
		require.NoError(t, streamtest.Identical(results[1], results[0]), given[i])
	}
}

func TestMicroFeaturesRefuseWhatTheyCannotCompute(t *testing.T) {
	for want, change := range map[string]func(*dsp.MicroFrontEnd){
		"32 to 2048 samples, and has 2049": func(s *dsp.MicroFrontEnd) { s.Size = 2049 },
		"and there are 0":                  func(s *dsp.MicroFrontEnd) { s.Bands = 0 },
		"below half the rate, 4000 Hz":     func(s *dsp.MicroFrontEnd) { s.Rate = 8000 },
		"from 7500 to 7500 Hz":             func(s *dsp.MicroFrontEnd) { s.Low = 7500 },
	} {
		settings := wakeWordFrontEnd
		change(&settings)
		require.ErrorIs(t, microGraph(settings).Err(), fault.BadOption)
		require.ErrorContains(t, microGraph(settings).Err(), want)
	}
	require.ErrorContains(t, microGraph(wakeWordFrontEnd, 2).Err(), "one channel, and has 2")
}

func TestMicroFeaturesAllocateNothing(t *testing.T) {
	sound, _ := hardSound(t)
	stream := microModel(t, wakeWordFrontEnd).Open(func(pulse.Output) {})
	require.Zero(t, testing.AllocsPerRun(10, func() { _ = stream.Write(sound.Floats[4000:5000]) }))
}

func BenchmarkMicroFeatures(b *testing.B) {
	sound, _ := hardSound(b)
	stream := microModel(b, wakeWordFrontEnd).Open(func(pulse.Output) {})
	for at := 0; b.Loop(); at = (at + 160) % sound.Len() {
		_ = stream.Write(sound.Floats[at : at+160])
	}
}
