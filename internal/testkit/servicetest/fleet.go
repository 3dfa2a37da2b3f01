package servicetest

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

// A Fleet is many live streams of s16le audio, from several connections. A third of them send noise with
// offsets, a third noise without, and a third the same message over and over, also without.
type Fleet struct {
	t      testing.TB
	conns  []*nats.Conn
	chunk  int // samples in a message
	rounds atomic.Int64
	stop   func()
	sent   [][]byte
}

// StartFleet sends a chunk of samples on each stream at every interval, until End.
func StartFleet(t testing.TB, conns []*nats.Conn, streams, chunk int, interval time.Duration) *Fleet {
	f := &Fleet{t: t, conns: conns, chunk: chunk, sent: make([][]byte, streams)}
	stopped := make(chan struct{})
	var sending sync.WaitGroup
	for c, conn := range conns {
		sending.Go(func() {
			for round := 0; ; round++ {
				for i := c; i < streams; i += len(conns) {
					assert.NoError(t, conn.PublishMsg(wire.EncodeInput(wire.DefaultIn, f.next(i, round))))
				}
				f.rounds.Add(1)
				select {
				case <-stopped:
					return
				case <-time.After(interval):
				}
			}
		})
	}
	f.stop = sync.OnceFunc(func() {
		close(stopped)
		sending.Wait()
	})
	t.Cleanup(f.stop)
	return f
}

func (f *Fleet) next(i, round int) stream.Message {
	seed := uint64(i)
	if i%3 != 2 {
		seed += uint64(round) << 32
	}
	m := stream.Message{Stream: fmt.Sprint(i), Offset: int64(len(f.sent[i])), Start: round == 0, Data: Noise(seed, f.chunk)}
	m.HasOffset = f.SendsOffsets(m.Stream)
	f.sent[i] = append(f.sent[i], m.Data...)
	return m
}

// SendsOffsets reports whether the stream with this id does.
func (f *Fleet) SendsOffsets(id string) bool {
	i, err := strconv.Atoi(id)
	return err == nil && i%3 == 0
}

// Pass returns once the streams have sent about so many more messages each.
func (f *Fleet) Pass(messages int) {
	for until := f.rounds.Load() + int64(messages*len(f.conns)); f.rounds.Load() < until; {
		time.Sleep(time.Millisecond)
	}
}

// End ends every stream, and returns all that each id has sent.
func (f *Fleet) End() map[string][]byte {
	f.stop()
	sent := map[string][]byte{}
	for i, data := range f.sent {
		sent[fmt.Sprint(i)] = data
		last := stream.Message{Stream: fmt.Sprint(i), End: true}
		require.NoError(f.t, f.conns[i%len(f.conns)].PublishMsg(wire.EncodeInput(wire.DefaultIn, last)))
	}
	return sent
}
