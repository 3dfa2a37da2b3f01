package signal

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEverySampleOf16BitsDecodesExactlyAtAnyAlignment(t *testing.T) {
	data, want := []byte{0}, []float32(nil)
	for sample := -1 << 15; sample < 1<<15; sample++ {
		data, want = binary.LittleEndian.AppendUint16(data, uint16(sample)), append(want, float32(sample)/(1<<15))
	}
	for _, length := range []int{7, 33, 512} {
		got := make([]float32, len(want))
		for at := 0; at < len(got); at += length {
			decodeS16(got[at:min(at+length, len(got))], data[1+2*at:])
		}
		require.Equal(t, want, got)
		require.Zero(t, testing.AllocsPerRun(20, func() { decodeS16(got[:length], data[1:]) }))
	}
}
