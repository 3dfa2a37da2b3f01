package natsdurable

import (
	"math"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestALargeLogIsTrimmedALittleAtATime(t *testing.T) {
	log := func(held, limit int64) *jetstream.StreamInfo { // of messages of 1 MiB, from sequence 1001
		return &jetstream.StreamInfo{
			Config: jetstream.StreamConfig{MaxBytes: limit << 20},
			State:  jetstream.StreamState{FirstSeq: 1001, LastSeq: 1000 + uint64(held), Bytes: uint64(held) << 20},
		}
	}
	require.Zero(t, surplus(log(800, 1600), false))
	require.Zero(t, surplus(log(800, -1), false))
	require.EqualValues(t, 1001+10+16, surplus(log(810, 1600), false))
	require.Equal(t, uint64(math.MaxUint64), surplus(log(6, 10), false), "a small log loses all that has run")
	require.Equal(t, uint64(math.MaxUint64), surplus(log(1, 1600), true))
}
