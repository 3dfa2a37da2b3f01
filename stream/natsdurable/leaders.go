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
// even plan, and each moves the leaders of its own partitions. The shared log stays where it is: it has
// nothing to be evened out with, and a log drops plain publishes for the instant of a move.

const (
	// spreadInterval is the time between looks at the leaders. It grows by spreadStep with each partition.
	spreadInterval, spreadStep = 2 * time.Second, 100 * time.Millisecond
	// moveTimeout bounds the request for a move, and then the wait for the new leader.
	moveTimeout = time.Second
	// nearlyCurrent is the most messages that a busy replica may be behind, and still be made the leader.
	nearlyCurrent = 2 * maxWindow
)

// A group is the servers that hold one of a partition's streams.
type group struct {
	stream    string
	partition int
	isOutput  bool
	leader    string
	// servers has the names of all, in order, and fit those that could lead at once.
	servers, fit []string
}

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

// misled calls move for each group that another server should lead, and can.
func (w *Worker) misled(ctx context.Context, s *store, move func(g group, server string)) {
	if !s.clustered() || w.leadersFixed.Load() {
		return
	}
	groups := s.groups(ctx)
	for i, server := range planLeaders(groups) {
		if slices.Contains(groups[i].fit, server) && ctx.Err() == nil && !w.leadersFixed.Load() {
			move(groups[i], server)
		}
	}
}

// leadUnusedLogs moves leaders before there is input that a move could drop.
func (w *Worker) leadUnusedLogs(ctx context.Context, s *store) {
	w.misled(ctx, s, func(g group, server string) {
		if !g.isOutput {
			w.moveLeader(ctx, s, g.stream, server)
		}
	})
}

// spreadLeaders keeps the leaders of the worker's partitions where the plan has them.
func (k *keeper) spreadLeaders(ctx context.Context) {
	for ctx.Err() == nil {
		pause(ctx, spreadInterval+time.Duration(k.store.settings.Partitions)*spreadStep)
		k.misled(ctx, k.store, func(g group, server string) {
			for _, o := range k.serving() {
				switch {
				case o.partition != g.partition:
				case g.isOutput:
					o.ask(func(*stream.Sequencer) { o.moveOutput(ctx, server) })
				default:
					k.moveLeader(ctx, k.store, g.stream, server)
				}
			}
		})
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
