package dsp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVorbisTaper(t *testing.T) {
	for _, symmetric := range []bool{false, true} {
		short, err := Taper{Name: "vorbis", Symmetric: symmetric}.values(4)
		require.NoError(t, err)
		require.InDeltaSlice(t, []float64{0.228014, 0.973658, 0.973658, 0.228014}, short, 1e-6)
	}
	long, err := Taper{Name: "vorbis"}.values(960)
	require.NoError(t, err)
	for i, value := range long[:480] {
		require.InDelta(t, 1, value*value+long[480+i]*long[480+i], 1e-12)
	}
}
