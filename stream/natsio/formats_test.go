package natsio_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

func TestEveryEncoding(t *testing.T) {
	scripts := map[string]script{}
	for name, c := range map[string]struct {
		data          []byte
		first, second float32
	}{
		"":      {[]byte{0, 0x40, 0, 0xE0}, 0.5, -0.25},
		"u8":    {[]byte{192, 96}, 0.5, -0.25},
		"s16le": {[]byte{0, 0x40, 0, 0xE0}, 0.5, -0.25},
		"s24le": {[]byte{0, 0, 0x40, 0, 0, 0xE0}, 0.5, -0.25},
		"s32le": {[]byte{0, 0, 0, 0x40, 0, 0, 0, 0xE0}, 0.5, -0.25},
		"f32le": {f32(0.5, -0.25), 0.5, -0.25},
		"mulaw": {[]byte{0x80, 0x7E}, 32124.0 / 32768, -8.0 / 32768},
		"alaw":  {[]byte{0xAA, 0x55}, 32256.0 / 32768, -8.0 / 32768},
	} {
		text := strings.Replace(name, "law", "law;rate=16000", 1)
		// Only the first message names the format, and it ends within a sample if it can.
		scripts["as-"+name] = sends(fmt.Sprint([]float32{c.first, c.first + c.second}, " end request"), msg(c.data[:1], format, text), msg(c.data[1:]), bareEnd)
	}
	scripts["stereo"] = sends("[2 7] end request", msg(f32(1, 3, 4, 6), format, "f32le;channels=2"), bareEnd)
	scripts["respelled"] = sends("[1 3] end request", msg(f32(1), format, "f32le"), msg(f32(2), format, "F32LE; rate=16000; channels=1"), bareEnd)
	newRig(t, servicetest.Sum(1), stream.Config{Inputs: servicetest.Audio()}).play(scripts)
}

func TestFormatsPastTheLimitsAreRefused(t *testing.T) {
	refused := func(code, text string) script {
		return sends("refused "+code, msg(f32(1, 2, 3), format, text), msg(f32(4, 5, 6)), bareEnd)
	}
	limits := stream.Limits{Channels: 2, Rate: 32000}
	newRig(t, servicetest.Sum(1), stream.Config{Inputs: servicetest.Audio(), Limits: limits}).play(map[string]script{
		"at-limits": sends("[0] end request", msg(f32(0, 0, 0, 0), format, "f32le;rate=32000;channels=2"), bareEnd),
		"channels":  refused("input.channels", "f32le;channels=3"),
		"fast":      refused("input.rate", "f32le;rate=32001"),
		"slow":      refused("input.rate", "f32le;rate=1999"),
	})
	newRig(t, servicetest.Sum(2), stream.Config{}).play(map[string]script{
		"default":   sends("[1 2 4 6] end request", msg(f32(1, 2, 3, 4)), bareEnd),
		"any-rate":  sends("[1 2] end request", msg(f32(1, 2), format, "f32le;rate=50"), bareEnd),
		"not-a-mix": refused("input.channels", "f32le;channels=3"),
	})
}

func resampled(t *testing.T, samples []float32, from int) []float32 {
	if from == servicetest.Rate {
		return samples
	}
	g := pulse.NewGraph()
	g.Source("in", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Output("out", g.Chain(dsp.Resample(from, servicetest.Rate)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return servicetest.Run(model, samples, true)
}

func TestInterleavedStreamsCutAnywhereEqualTheEngine(t *testing.T) {
	model, random := servicetest.Meter(1), rand.New(rand.NewPCG(6, 1))
	r := newRig(t, model, stream.Config{Inputs: servicetest.Audio(), Workers: 3})
	formats := []signal.Format{
		{Encoding: "s16le", Rate: 16000}, {Encoding: "s16le", Rate: 16000}, {Encoding: "s16le", Rate: 16000}, {Encoding: "s16le", Rate: 16000},
		{Encoding: "mulaw", Rate: 8000}, {Encoding: "s24le", Rate: 44100}, {Encoding: "s32le", Rate: 48000},
	}
	data := servicetest.Noise(1, 12_006)
	pieces, left := make([][][]byte, len(formats)), 0
	for i := range pieces {
		pieces[i] = servicetest.Cut(random, data, 100<<i)
		left += len(pieces[i])
	}
	for left > 0 {
		if i := random.IntN(len(pieces)); len(pieces[i]) > 0 {
			r.send(fmt.Sprint(i), msg(pieces[i][0], format, formats[i].String()))
			pieces[i], left = pieces[i][1:], left-1
		}
	}
	for i, f := range formats {
		r.send(fmt.Sprint(i), bareEnd)
		story := r.await(fmt.Sprint(i), 1)
		assert.Equal(t, "end request", story.Summary())
		assert.Equal(t, servicetest.Run(model, resampled(t, servicetest.Decode(f.Encoding, data), f.Rate), true), story.Runs[0], f)
	}
}
