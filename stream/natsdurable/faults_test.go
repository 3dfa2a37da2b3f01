//go:build unix

package natsdurable_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

var (
	faultCount  = flag.Int("faults", len(faultKinds), "how many faults TestFaults injects, taking the kinds in turn")
	faultShards = flag.Int("shards", 3, "how many clusters share those faults, side by side")
	faultSeed   = flag.Uint64("seed", 1, "the seed of TestFaults")
)

const (
	partitions = 4
	// pastLease is long enough for the other workers to take over.
	pastLease = 3 * time.Second
	// logBytes is small, so that the log is trimmed all along, and is soon filled.
	logBytes = 1 << 20
)

type faultKind struct {
	name   string
	inject func(*cluster, *load, *rand.Rand)
}

// The slowest come first, so that a short run deals them to different shards.
var faultKinds = []faultKind{
	{"outage past idle", outage}, {"split the servers", splitServers}, {"kill a server", killServer},
	{"join", joinWorker}, {"freeze a worker", freezeWorker}, {"cut a worker off", cutWorker},
	{"leave", leaveWorker}, {"fill the store", fillStore}, {"change settings", changeSettings},
	{"kill a worker", killWorker}, {"another build", changeBuild},
}

// TestFaults strikes workers and servers under load, and holds all that was stored to an undisturbed run.
func TestFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs clusters of processes for most of a minute")
	}
	t.Parallel()
	plans := make([][]faultKind, *faultShards)
	for i := range *faultCount {
		plans[i%len(plans)] = append(plans[i%len(plans)], faultKinds[i%len(faultKinds)])
	}
	var (
		mu               sync.Mutex
		passed           = map[string]int{}
		results, streams int
	)
	t.Cleanup(func() {
		for _, kind := range slices.Sorted(maps.Keys(passed)) {
			t.Logf("%4d × %s", passed[kind], kind)
		}
		t.Logf("%d results of %d streams are identical to an undisturbed run", results, streams)
	})
	for shard, plan := range plans {
		t.Run(strconv.Itoa(shard), func(t *testing.T) {
			t.Parallel()
			checked, ended := runFaults(t, plan, *faultSeed<<8+uint64(shard))
			mu.Lock()
			defer mu.Unlock()
			results, streams = results+checked, streams+ended
			for _, kind := range plan {
				passed[kind.name]++
			}
		})
	}
}

// starting has room for as many clusters as can elect their leaders at once on a small machine.
var starting = make(chan struct{}, 3)

func startCluster(t *testing.T, mapped bool) *cluster {
	starting <- struct{}{}
	defer func() { <-starting }()
	c := newCluster(t, mapped)
	c.waitForOwners()
	return c
}

func runFaults(t *testing.T, plan []faultKind, seed uint64) (results, streams int) {
	c := startCluster(t, (seed+seed>>8)%2 == 1) // Every other shard has the mapping, and the next seed swaps them.
	// After an outage the producers must be back before their streams are idle, however slow the machine.
	eager := nats.CustomReconnectDelay(func(int) time.Duration { return 100 * time.Millisecond })
	l := startLoad(t, servicetest.Connect(t, urls(c.ports[:3]), eager), seed)
	require.Eventually(t, l.shrinkLogs, servicetest.Patience, 200*time.Millisecond)
	random := rand.New(rand.NewPCG(seed, 0))
	random.Shuffle(len(plan), func(a, b int) { plan[a], plan[b] = plan[b], plan[a] })
	for i, kind := range plan {
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		t.Logf("%3d: %s at %s", i+1, kind.name, time.Now().Format(time.TimeOnly))
		kind.inject(c, l, random)
		c.waitForOwners()
		l.catchUp()
	}
	slices.Sort(l.takeovers)
	if len(l.takeovers) > 0 {
		t.Logf("results flowed again after a worker's death in %v", l.takeovers)
	}
	return l.finish()
}

func (l *load) shrinkLogs() bool {
	shrunk := 0
	for info := range l.js.ListStreams(l.t.Context()).Info() {
		if !strings.HasPrefix(info.Config.Name, "pulse_result_in") {
			continue
		}
		info.Config.MaxBytes = logBytes
		if _, err := l.js.UpdateStream(l.t.Context(), info.Config); err == nil {
			shrunk++
		}
	}
	return shrunk == partitions+1
}

// busyWorker removes a worker that serves a partition from the cluster's list.
func (c *cluster) busyWorker(random *rand.Rand) *process {
	for ; ; time.Sleep(10 * time.Millisecond) {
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
			served += int(worker.partitions.Load())
			if worker.partitions.Load() == 0 {
				return false
			}
		}
		return served == partitions
	}, servicetest.Patience, 50*time.Millisecond, "the workers do not share the partitions")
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
	worker.signal(c.t, syscall.SIGSTOP)
	time.Sleep(pastLease)
	l.catchUp()
	worker.signal(c.t, syscall.SIGCONT)
	c.workers = append(c.workers, worker)
}

func cutWorker(c *cluster, l *load, random *rand.Rand) {
	worker := c.busyWorker(random)
	worker.cable.Lock()
	defer worker.cable.Unlock()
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
	worker.signal(c.t, syscall.SIGTERM)
	<-worker.exited
	require.NoError(c.t, worker.ending)
}

func killServer(c *cluster, l *load, random *rand.Rand) {
	i := random.IntN(len(c.servers))
	c.servers[i].kill()
	time.Sleep(200 * time.Millisecond)
	l.catchUp()
	c.startServer(i)
	l.awaitReplicas()
}

// splitServers parts one server, with its clients, from the other two. Often that outlasts an election.
func splitServers(c *cluster, l *load, random *rand.Rand) {
	cable := &c.cables[random.IntN(len(c.cables))]
	cable.Lock()
	time.Sleep(pastLease + time.Duration(random.IntN(9000))*time.Millisecond)
	cable.breaks.Add(random.Int32N(2))
	cable.Unlock()
	l.awaitReplicas()
}

// outage kills or freezes all servers for longer than the idle time, which is short only for this.
func outage(c *cluster, l *load, random *rand.Rand) {
	const idle = 12 * time.Second
	setIdle := func(limit time.Duration) {
		c.settings.Limits.Idle = limit
		joinWorker(c, l, random)
		c.waitForOwners()
	}
	setIdle(idle)
	frozen := random.IntN(2) == 0
	for _, server := range c.servers {
		if frozen {
			server.signal(c.t, syscall.SIGSTOP)
		} else {
			server.kill()
		}
	}
	time.Sleep(idle + time.Second)
	for i, server := range c.servers {
		if frozen {
			server.signal(c.t, syscall.SIGCONT)
		} else {
			c.startServer(i)
		}
	}
	l.catchUp()
	l.awaitReplicas()
	c.waitForOwners()
	setIdle(time.Hour)
}

// fillStore holds the workers still until the log refuses even an empty message.
func fillStore(c *cluster, l *load, _ *rand.Rand) {
	for _, worker := range c.workers {
		worker.signal(c.t, syscall.SIGSTOP)
	}
	for _, size := range []int{32 << 10, 1 << 10, 0} {
		filler := &nats.Msg{Subject: "signal.filler", Header: nats.Header{"Pulse-Format": {"none"}}, Data: make([]byte, size)}
		require.Eventually(c.t, func() bool {
			_, err := l.js.PublishMsg(c.t.Context(), filler)
			return jslog.Refusal(err) == jslog.NotStored
		}, servicetest.Patience, time.Millisecond, "the log does not fill")
	}
	time.Sleep(time.Second)
	for _, worker := range c.workers {
		worker.signal(c.t, syscall.SIGCONT)
	}
}

// changeSettings starts a worker with another threshold and limit. The others keep running.
func changeSettings(c *cluster, l *load, random *rand.Rand) {
	c.settings.Threshold, c.settings.Limits.Streams = 4+8*random.Float32(), 100+random.IntN(1000)
	l.retune(c.settings.Threshold, func() {
		joinWorker(c, l, random)
		c.waitForOwners()
	})
}

// changeBuild has a worker die, and one of another build take its place, which must audit its replays.
func changeBuild(c *cluster, l *load, random *rand.Rand) {
	c.settings.Build += "+"
	joinWorker(c, l, random)
	c.waitForOwners()
	c.busyWorker(random).kill()
}
