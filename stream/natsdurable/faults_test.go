//go:build unix

package natsdurable_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/jslog"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

var (
	faultCount = flag.Int("faults", 6, "how many faults TestFaults injects; every six are one of each kind")
	faultSeed  = flag.Uint64("seed", 1, "the seed of TestFaults")
)

const (
	lanes      = 16
	partitions = 4
	// pastLease is long enough for the other workers to take over.
	pastLease = 3 * time.Second
)

// TestFaults strikes workers and servers under load, and holds all that was stored to an undisturbed run.
func TestFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a cluster of processes for half a minute")
	}
	t.Parallel()
	c := newCluster(t)
	for range 3 {
		c.join()
	}
	c.waitForOwners()
	l := startLoad(t, servicetest.Connect(t, urls(c.ports[:3])))
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	faults := []struct {
		name   string
		inject func(*cluster, *load, *rand.Rand)
	}{
		{"kill a worker", killWorker}, {"freeze a worker", freezeWorker}, {"join", joinWorker},
		{"leave", leaveWorker}, {"kill a server", killServer}, {"cut a worker off", cutWorker},
	}
	for i := range *faultCount {
		if i%len(faults) == 0 {
			random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
		}
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		start := time.Now()
		faults[i%len(faults)].inject(c, l, random)
		c.waitForOwners()
		l.catchUp()
		t.Logf("%3d: %-16s over after %.1f s", i+1, faults[i%len(faults)].name, time.Since(start).Seconds())
	}
	l.finish()
	if slices.Sort(l.takeovers); len(l.takeovers) > 0 {
		t.Logf("results flowed again after a worker's death in %v", l.takeovers)
	}
}

// busyWorker removes a worker that serves a partition from the cluster's list.
func (c *cluster) busyWorker(random *rand.Rand) *process {
	for {
		if i := random.IntN(len(c.workers)); c.workers[i].partitions.Load() > 0 {
			worker := c.workers[i]
			c.workers = slices.Delete(c.workers, i, i+1)
			return worker
		}
	}
}

func (c *cluster) waitForOwners() {
	for len(c.workers) < 3 {
		c.join()
	}
	require.Eventually(c.t, func() bool {
		served := 0
		for _, worker := range c.workers {
			if served += int(worker.partitions.Load()); worker.partitions.Load() == 0 {
				return false
			}
		}
		return served == partitions
	}, servicetest.Patience, 20*time.Millisecond, "the workers do not share the partitions")
}

func killWorker(c *cluster, l *load, random *rand.Rand) {
	start := time.Now()
	c.busyWorker(random).kill()
	time.Sleep(200 * time.Millisecond)
	l.catchUp()
	l.takeovers = append(l.takeovers, time.Since(start).Round(10*time.Millisecond))
}

func freezeWorker(c *cluster, l *load, random *rand.Rand) {
	worker := c.busyWorker(random)
	require.NoError(c.t, worker.Process.Signal(syscall.SIGSTOP))
	time.Sleep(pastLease)
	l.catchUp()
	require.NoError(c.t, worker.Process.Signal(syscall.SIGCONT))
	c.workers = append(c.workers, worker)
}

func cutWorker(c *cluster, l *load, random *rand.Rand) {
	worker := c.busyWorker(random)
	worker.cut.Lock()
	defer worker.cut.Unlock()
	time.Sleep(pastLease + time.Duration(random.IntN(2))*time.Duration(random.IntN(5000))*time.Millisecond)
	l.catchUp()
	c.workers = append(c.workers, worker)
}

func joinWorker(c *cluster, l *load, random *rand.Rand) {
	if len(c.workers) == partitions {
		leaveWorker(c, l, random)
	}
	c.join()
}

func leaveWorker(c *cluster, _ *load, random *rand.Rand) {
	worker := c.busyWorker(random)
	require.NoError(c.t, worker.Process.Signal(syscall.SIGTERM))
	<-worker.exited
	require.True(c.t, worker.ProcessState.Success())
}

func killServer(c *cluster, l *load, random *rand.Rand) {
	i := random.IntN(len(c.servers))
	c.servers[i].kill()
	time.Sleep(200 * time.Millisecond)
	l.catchUp()
	c.startServer(i)
	// Three replicas survive one loss at a time, so the next fault waits until this one is made good.
	require.Eventually(c.t, l.replicated, servicetest.Patience, 200*time.Millisecond, "the server does not catch up")
}

// A load sends streams that come and go, and compares each stored result with the one that is due.
type load struct {
	t         *testing.T
	js        jetstream.JetStream
	stop      context.CancelFunc
	producers sync.WaitGroup
	takeovers []time.Duration

	mu       sync.Mutex
	expected map[string][]string // by id: the results of an undisturbed run
	stored   map[string][]string
}

func describe(r stream.Result) string {
	return fmt.Sprintf("%s %d %s %x", r.Output, r.Step, r.Shape, r.Data)
}

func startLoad(t *testing.T, conn *nats.Conn) *load {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	require.NoError(t, err)
	l := &load{t: t, js: js, expected: map[string][]string{}, stored: map[string][]string{}}
	var running context.Context
	running, l.stop = context.WithCancel(t.Context())
	t.Cleanup(l.producers.Wait)
	for lane := range lanes {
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
			jslog.Follower{JetStream: l.js, Stream: names.OutputStream(partition), Filter: names.Results(partition) + ".>"}.Run(ctx, records)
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
	random, id := rand.New(rand.NewPCG(*faultSeed, uint64(lane))), "lane"+strconv.Itoa(lane)
	undisturbed, err := stream.NewSequencer(servicetest.Meter(1), stream.Config{Inputs: servicetest.Audio()}, func(_ uint64, result stream.Result) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.expected[id] = append(l.expected[id], describe(result))
	})
	for err == nil && running.Err() == nil {
		format := signal.Format{Encoding: signal.S16LE, Rate: []int{16000, 8000}[random.IntN(2)], Channels: 1}
		var producer *natsio.Producer
		producer, err = natsio.NewProducer(l.js.Conn(), natsio.ProducerConfig{Stream: id, Format: format, Durable: true})
		for _, piece := range servicetest.Cut(random, servicetest.Noise(random.Uint64(), 1000+random.IntN(100_000)), 400) {
			if err != nil || running.Err() != nil {
				break
			}
			err = producer.Send(l.t.Context(), piece)
			undisturbed.Apply(0, time.Time{}, stream.Message{Stream: id, Format: format.String(), Data: piece})
			undisturbed.Run()
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		}
		if err == nil {
			err = producer.End(l.t.Context())
			undisturbed.Apply(0, time.Time{}, stream.Message{Stream: id, End: true})
		}
	}
	if l.t.Context().Err() == nil {
		assert.NoError(l.t, err)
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
	for deadline := time.Now().Add(servicetest.Patience); len(due) > 0; time.Sleep(10 * time.Millisecond) {
		require.True(l.t, time.Now().Before(deadline), "results are missing: %v", due)
		for id, count := range due {
			l.mu.Lock()
			got, want := stored[id], l.expected[id]
			l.mu.Unlock()
			if len(got) < count {
				continue
			}
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					l.t.Fatalf("result %d of %s is\n%.100s, and undisturbed it is\n%.100s", i, id, got[i], want[i])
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
	return found == partitions+2
}

// finish stops the producers, and reads everything once more, as it is stored in the end.
func (l *load) finish() {
	l.stop()
	l.producers.Wait()
	l.await(l.stored, 0)
	final := map[string][]string{}
	l.read(l.t.Context(), final)
	l.await(final, 0)
	l.mu.Lock()
	defer l.mu.Unlock()
	results, ends := 0, 0
	for id, want := range l.expected {
		require.True(l.t, slices.Equal(want, final[id]) && slices.Equal(want, l.stored[id]), "%s has results beyond the last", id)
		for _, result := range want {
			if results++; strings.HasPrefix(result, stream.StatusOutput) {
				ends++
			}
		}
	}
	l.t.Logf("%d results of %d streams are identical to an undisturbed run", results, ends)
}
