package dsp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func TestStagesNameTheirBadParameters(t *testing.T) {
	frames := tensor.Framing{Size: 2, Hop: 1}
	for cause, chain := range map[string][]pulse.Op{
		"at least 1, and are 0 and 8000": {dsp.Resample(0, 8000)},
		"lowest terms":                   {dsp.Resample(192001, 16000)},
		"a factor of 256":                {dsp.Resample(48000, 1)},
		"has 3 weights":                  {dsp.Mix([][]float64{{1, 2, 3}})},
		"at least one tap":               {dsp.FIR(nil)},
		"must be finite":                 {dsp.PreEmphasis(1e300)},
		"section 1 is unstable":          {dsp.Biquads(dsp.Biquad{B0: 1, A1: -2, A2: 1})},
		`no taper "han"`:                 {dsp.Tapered(dsp.Taper{Name: "han"})},
		"centred or padded":              {dsp.STFT(dsp.Spectral{Framing: tensor.Framing{Size: 4, Hop: 2, Padded: true}, Centred: true})},
		"transform's length":             {dsp.STFT(dsp.Spectral{Framing: frames, FFT: 1})},
		"leave gaps":                     {dsp.STFT(dsp.Spectral{Framing: frames}), dsp.InverseSTFT(dsp.Spectral{Framing: tensor.Framing{Size: 2, Hop: 3}})},
		"from 1 to 2, and is 3":          {dsp.OverlapAdd(3)},
		"go from 0 to 9000":              {dsp.Mix([][]float64{{1, 0}, {0, 1}, {1, 1}}), dsp.Mel(dsp.MelBank{Bands: 4, Rate: 16000, High: 9000})},
		"and not 3":                      {dsp.MFCC(3)},
		"alpha must be":                  {dsp.RunningNormalize(dsp.RunningNorm{Alpha: 2})},
	} {
		err := stagetest.Graph([]int{2}, stagetest.Chain(chain...)).Err()
		require.ErrorIs(t, err, pulse.Code("config.invalid"), cause)
		require.ErrorContains(t, err, cause)
	}
	require.ErrorIs(t, stagetest.Graph([]int{3}, stagetest.Chain(dsp.Power())).Err(), pulse.Code("typing.shape"))
}
