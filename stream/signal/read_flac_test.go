package signal

import (
	"bytes"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/mewkiz/flac"
	"github.com/mewkiz/flac/frame"
	"github.com/mewkiz/flac/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

func flacFile(t testing.TB, rate uint32) (data []byte, samples []float32) {
	const blocks, size = 3, 20
	var file bytes.Buffer
	info := &meta.StreamInfo{BlockSizeMin: size, BlockSizeMax: size, SampleRate: rate, NChannels: 2, BitsPerSample: 16, NSamples: blocks * size}
	encoder, err := flac.NewEncoder(&file, info)
	require.NoError(t, err)
	for block := range int32(blocks) {
		var left, right []int32
		for i := range int32(size) {
			left, right = append(left, 1000*i+block), append(right, -i*i)
			samples = append(samples, float32(left[i])/32768, float32(right[i])/32768)
		}
		verbatim := frame.SubHeader{Pred: frame.PredVerbatim}
		require.NoError(t, encoder.WriteFrame(&frame.Frame{
			Header:    frame.Header{HasFixedBlockSize: true, BlockSize: size, SampleRate: rate, Channels: frame.ChannelsLR, BitsPerSample: 16},
			Subframes: []*frame.Subframe{{SubHeader: verbatim, Samples: left, NSamples: size}, {SubHeader: verbatim, Samples: right, NSamples: size}},
		}))
	}
	require.NoError(t, encoder.Close())
	return file.Bytes(), samples
}

func TestFLAC(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	for _, rate := range []uint32{16000, 24000} {
		data, want := flacFile(t, rate)
		tagged := slices.Concat([]byte("ID3\x04\x00\x00\x00\x00\x00\x02ab"), data, id3v1)
		for _, form := range [][]byte{data, tagged} {
			r, samples, err := readPiped(form, "in.flac", ReadOptions{})
			require.NoError(t, err)
			assert.Equal(t, want, samples)
			assert.Equal(t, []any{float64(rate), 2, int64(60)}, []any{r.Rate, r.Channels, r.Frames})
		}
		for size := 5; size < len(data); size++ {
			_, _, err := readPiped(data[:size], "in.flac", ReadOptions{})
			require.ErrorIs(t, err, fault.FileTruncated, size)
		}
		data[len(data)-3] ^= 1
		_, _, err := readPiped(data, "in.flac", ReadOptions{})
		assert.ErrorIs(t, err, fault.FileMalformed)
	}
	assert.Empty(t, logged.String())
}
