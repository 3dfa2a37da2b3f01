//go:build unix

package natsdurable_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

const lanes = 8

// A load sends streams that come and go, and compares each stored result with the one that is due.
type load struct {
	t         *testing.T
	js        jetstream.JetStream
	stop      context.CancelFunc
	producers sync.WaitGroup
	takeovers []time.Duration
	seed      uint64

	// sending is held for each message, and locked to change the threshold between messages.
	sending     sync.RWMutex
	undisturbed [lanes]*stream.Sequencer

	mu       sync.Mutex
	expected map[string][]string // by id: the results of an undisturbed run
	stored   map[string][]string
	checked  map[string]int
}

func describe(r stream.Result) string {
	return fmt.Sprintf("%s %d %s %d %x", r.Output, r.Step, r.Shape, r.Total, r.Data)
}

func startLoad(t *testing.T, conn *nats.Conn, seed uint64) *load {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	require.NoError(t, err)
	l := &load{t: t, js: js, seed: seed, checked: map[string]int{}, expected: map[string][]string{}, stored: map[string][]string{}}
	var running context.Context
	running, l.stop = context.WithCancel(t.Context())
	t.Cleanup(l.producers.Wait)
	for lane := range lanes {
		l.undisturbed[lane], err = stream.NewSequencer(meter(), stream.Config{Inputs: servicetest.Audio()}, func(_ uint64, result stream.Result) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.expected[result.Stream] = append(l.expected[result.Stream], describe(result))
		})
		require.NoError(t, err)
		l.producers.Go(func() { l.produce(running, lane) })
	}
	l.read(t.Context(), l.stored)
	return l
}

// read follows the output streams from their start.
func (l *load) read(ctx context.Context, into map[string][]string) {
	names := wire.StoreFor(wire.DefaultOut)
	for partition := range partitions {
		records := make(chan jslog.Record, 64)
		go func() {
			defer close(records)
			_ = jslog.Follower{JetStream: l.js, Stream: names.OutputStream(partition), Filter: names.Results(partition) + ".>"}.Run(ctx, records)
		}()
		go func() {
			for record := range records {
				result, _, _ := wire.DecodeResult(names.Results(partition), record.Msg)
				l.mu.Lock()
				into[result.Stream] = append(into[result.Stream], describe(result))
				l.mu.Unlock()
			}
		}()
	}
}

func (l *load) produce(running context.Context, lane int) {
	random, id := rand.New(rand.NewPCG(l.seed, uint64(lane))), "lane"+strconv.Itoa(lane)
	var err error
	send := func(m stream.Message, publish func() error) {
		l.sending.RLock()
		defer l.sending.RUnlock()
		err = publish()
		l.undisturbed[lane].Apply(0, time.Time{}, m)
		l.undisturbed[lane].Run()
	}
	for err == nil && running.Err() == nil {
		format := signal.Format{Encoding: signal.S16LE, Rate: []int{16000, 8000}[random.IntN(2)], Channels: 1}
		var producer *natsio.Producer
		producer, err = natsio.NewProducer(l.js.Conn(), natsio.ProducerConfig{Stream: id, Format: format, Durable: true})
		for _, piece := range servicetest.Cut(random, servicetest.Noise(random.Uint64(), 1000+random.IntN(50_000)), 400) {
			if err != nil || running.Err() != nil {
				break
			}
			send(stream.Message{Stream: id, Format: format.String(), Data: piece}, func() error { return producer.Send(l.t.Context(), piece) })
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		}
		if err == nil {
			send(stream.Message{Stream: id, End: true}, func() error { return producer.End(l.t.Context()) })
		}
	}
	if l.t.Context().Err() == nil {
		assert.NoError(l.t, err)
	}
}

// retune runs change, which makes the workers take another threshold, between two messages of every stream.
func (l *load) retune(threshold float32, change func()) {
	l.sending.Lock()
	defer l.sending.Unlock()
	change()
	for _, sequencer := range l.undisturbed {
		require.NoError(l.t, sequencer.Change(0, time.Time{}, stream.Terms{Settings: servicetest.MeterLoudAt(1, threshold).Settings()}))
	}
}

// catchUp waits until every lane has stored more than was due at the call, and checks it.
func (l *load) catchUp() { l.await(l.stored, 1) }

func (l *load) await(stored map[string][]string, beyond int) {
	due := map[string]int{}
	l.mu.Lock()
	for lane := range lanes {
		id := "lane" + strconv.Itoa(lane)
		due[id] = len(l.expected[id]) + beyond
	}
	l.mu.Unlock()
	for deadline := time.Now().Add(servicetest.Patience); len(due) > 0; time.Sleep(50 * time.Millisecond) {
		require.True(l.t, time.Now().Before(deadline), "results are missing: %v", due)
		for id, count := range due {
			l.mu.Lock()
			got, want := stored[id], l.expected[id]
			l.mu.Unlock()
			if len(got) < count {
				continue
			}
			for ; l.checked[id] < min(len(got), len(want)); l.checked[id]++ {
				if i := l.checked[id]; got[i] != want[i] {
					// The next results show whether the stream ended early, as when a starved machine lets it go idle.
					l.t.Fatalf("from result %d, %s has\n%.150q, and undisturbed it has\n%.150q", i, id, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
				}
			}
			delete(due, id)
		}
	}
}

func (l *load) replicated() bool {
	streams, found := l.js.ListStreams(l.t.Context()), 0
	for info := range streams.Info() {
		if info.Cluster != nil && info.Cluster.Leader != "" && len(info.Cluster.Replicas) == 2 &&
			!slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return peer.Offline || peer.Active > time.Second || peer.Lag > 50 }) {
			found++
		}
	}
	return found == 2*partitions+2
}

// finish stops the producers, and reads everything once more, as it is stored in the end.
func (l *load) finish() (results, ends int) {
	l.stop()
	l.producers.Wait()
	l.await(l.stored, 0)
	final := map[string][]string{}
	l.read(l.t.Context(), final)
	l.await(final, 0)
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, want := range l.expected {
		require.True(l.t, slices.Equal(want, final[id]) && slices.Equal(want, l.stored[id]), "%s has results beyond the last", id)
		for _, result := range want {
			results++
			if strings.HasPrefix(result, stream.StatusOutput) {
				ends++
			}
		}
	}
	return results, ends
}

// awaitReplicas waits until every server has caught up, since three replicas survive one loss at a time.
func (l *load) awaitReplicas() {
	require.Eventually(l.t, l.replicated, servicetest.Patience, 200*time.Millisecond, "a server does not catch up")
}
