package natsdurable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// JetStream elects leaders by chance, and a server that comes back leads nothing. So all workers work out one
// even plan, and each moves the leaders of its own partitions. A stream drops what comes in the instant of a
// move. An owner can hold its results back, but not the producers. So a partition's log is moved only while it
// takes no input, and the shared log, which has nothing to be evened out with, never is.

const (
	// spreadInterval is the time between looks at the leaders. It grows by spreadStep with each partition.
	spreadInterval, spreadStep = 2 * time.Second, 100 * time.Millisecond
	// moveTimeout bounds the request for a move, and then the wait for the new leader.
	moveTimeout = time.Second
	// nearlyCurrent is the most messages that a busy replica may be behind, and still be made the leader.
	nearlyCurrent = 2 * maxWindow
	// placingTime is how long a start may spend on the leaders of new logs.
	placingTime = 5 * time.Second
)

// quietTime is how long a partition with no open stream must have had no input, for its log to count as idle.
var quietTime = time.Minute

// A group is the servers that hold one of a partition's streams.
type group struct {
	stream    string
	partition int
	isOutput  bool
	// leader is the server that leads, and planned the one that should.
	leader, planned string
	// servers has the names of all, in order, and fit those that could lead at once.
	servers, fit []string
}

func (g group) canMove() bool { return slices.Contains(g.fit, g.planned) }

// planLeaders returns a server for each group. It does not look at who leads, so all workers agree.
// Logs and outputs are each spread evenly, and then both together.
func planLeaders(groups []group) []string {
	leaders := make([]string, len(groups))
	led := map[bool]map[string]int{false: {}, true: {}}
	for i, g := range groups {
		same, others := led[g.isOutput], led[!g.isOutput]
		leaders[i] = slices.MinFunc(g.servers, func(a, b string) int { return cmp.Or(same[a]-same[b], others[a]-others[b]) })
		same[leaders[i]]++
	}
	return leaders
}

// groups returns none if streams have one replica, or while a server is away.
func (s *store) groups(ctx context.Context) (groups []group) {
	for _, partition := range s.logs {
		groups = append(groups, group{stream: s.logName(partition), partition: partition})
	}
	for partition := range s.settings.Partitions {
		groups = append(groups, group{stream: s.names.OutputStream(partition), partition: partition, isOutput: true})
	}
	for i := range groups {
		g, cluster := &groups[i], s.clusterOf(ctx, groups[i].stream)
		if cluster.Leader == "" || len(cluster.Replicas) == 0 {
			return nil
		}
		g.leader, g.servers = cluster.Leader, []string{cluster.Leader}
		for _, replica := range cluster.Replicas {
			if replica.Offline {
				return nil
			}
			g.servers = append(g.servers, replica.Name)
			if replica.Current || replica.Active > 0 && replica.Active < moveTimeout && replica.Lag < nearlyCurrent {
				g.fit = append(g.fit, replica.Name)
			}
		}
		slices.Sort(g.servers)
	}
	return groups
}

// clusterOf names no leader if the stream does not answer.
func (s *store) clusterOf(ctx context.Context, name string) jetstream.ClusterInfo {
	found, err := s.js.Stream(ctx, name)
	if err != nil || found.CachedInfo().Cluster == nil {
		return jetstream.ClusterInfo{}
	}
	return *found.CachedInfo().Cluster
}

// misled returns the groups that another server should lead.
func (w *Worker) misled(ctx context.Context, s *store) []group {
	if !s.clustered() || w.leadersFixed.Load() {
		return nil
	}
	groups := s.groups(ctx)
	for i, server := range planLeaders(groups) {
		groups[i].planned = server
	}
	return slices.DeleteFunc(groups, func(g group) bool { return g.leader == g.planned })
}

// placeNewLogs moves their leaders before there is input, after which it may be long until the next chance.
func (w *Worker) placeNewLogs(ctx context.Context, s *store) {
	ctx, cancel := context.WithTimeout(ctx, placingTime)
	defer cancel()
	for ; ctx.Err() == nil; pause(ctx, spreadStep) {
		logs := slices.DeleteFunc(w.misled(ctx, s), func(g group) bool { return g.isOutput })
		if len(logs) == 0 {
			return
		}
		for _, g := range logs {
			if g.canMove() {
				w.moveLog(ctx, s, g, 0)
			}
		}
	}
}

// spreadLeaders keeps the leaders of the worker's partitions where the plan has them.
func (k *keeper) spreadLeaders(ctx context.Context) {
	for ctx.Err() == nil {
		pause(ctx, spreadInterval+time.Duration(k.store.settings.Partitions)*spreadStep)
		for _, g := range k.misled(ctx, k.store) {
			for _, o := range k.serving() {
				switch {
				case o.partition != g.partition || !g.canMove():
				case g.isOutput:
					o.ask(func(*stream.Sequencer) { o.moveOutput(ctx, g.planned) })
				default:
					k.moveIdleLog(ctx, o, g)
				}
			}
		}
	}
}

func (k *keeper) moveIdleLog(ctx context.Context, o *owner, g group) {
	var read uint64
	o.ask(func(*stream.Sequencer) { read = o.idleAt() })
	if read > 0 {
		k.moveLog(ctx, k.store, g, read)
	}
}

// idleAt returns how far the owner has read the partition's log, or zero if more input is to be expected there.
func (o *owner) idleAt() uint64 {
	switch {
	case !o.moved(): // It has held only marks so far.
		return o.merge.at.Sequence
	case o.rewind == nil && o.sequencer.Load().Streams == 0 && o.at.Time.Sub(o.merge.lastInput) >= quietTime:
		return o.at.Sequence
	}
	return 0
}

// moveLog moves a log's leader, unless the log has an entry past a sequence.
func (w *Worker) moveLog(ctx context.Context, s *store, g group, read uint64) {
	found, err := s.js.Stream(ctx, g.stream)
	if err != nil {
		return
	}
	if info := found.CachedInfo(); info.State.LastSeq <= max(read, info.Config.FirstSeq-1) {
		w.moveLeader(ctx, s, g.stream, g.planned)
	}
}

// moveOutput waits until no result is under way, since the move would drop it.
func (o *owner) moveOutput(ctx context.Context, server string) {
	stored := make(chan struct{})
	if err := o.output.whenStored(o.ctx, func() { close(stored) }); err != nil {
		o.fail(err)
		return
	}
	select {
	case <-stored:
		o.worker.moveLeader(ctx, o.store, o.store.names.OutputStream(o.partition), server)
	case <-o.ctx.Done():
	}
}

// moveLeader returns once the server leads the stream, or has had time to. A later round makes up for a failure.
func (w *Worker) moveLeader(ctx context.Context, s *store, name, server string) {
	if w.leadersFixed.Load() {
		return
	}
	request, _ := json.Marshal(map[string]any{"placement": map[string]string{"preferred": server}}) // It holds only text.
	asking, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	_, err := w.conn.RequestWithContext(asking, w.apiSubject(jslog.StepDown+name), request)
	if denial := w.conn.LastError(); err != nil && errors.Is(denial, nats.ErrPermissionViolation) && strings.Contains(denial.Error(), jslog.StepDown) {
		w.leadersFixed.Store(true)
		w.config.Logger.Warn("the worker may not spread the store's leaders over the servers; allow it to publish, and restart it", "subject", w.apiSubject(jslog.StepDown+"*"))
		return
	}
	for end := time.Now().Add(moveTimeout); time.Now().Before(end) && ctx.Err() == nil; pause(ctx, moveTimeout/100) {
		looking, cancel := context.WithTimeout(ctx, moveTimeout/10) // Nobody answers between two leaders.
		leader := s.clusterOf(looking, name).Leader
		cancel()
		if leader == server {
			w.config.Logger.Debug("moved a leader", "stream", name, "server", server)
			return
		}
	}
}
