package natsdurable

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

const (
	beatInterval = 400 * time.Millisecond
	// leaseRounds is how many of our own beats must come back, with none of a peer's, for it to be dead.
	leaseRounds = 5
	// settleRounds is how long a new worker listens before it takes anything.
	settleRounds = 2
)

// A beat is a worker's heartbeat, and its lease on the partitions that it lists.
type beat struct {
	Worker string
	// Model is the same for workers that can take over each other's streams.
	Model   string
	Owns    []int
	Leaving bool
	// Sent is set on a regular beat, by the sender's own clock.
	Sent time.Duration
}

// members is one worker's view of the others. It decides only who should work on what: two workers that
// disagree slow each other down, and the fence keeps the results right.
//
// Time is counted in our own beats that came back through the server. A worker that was frozen or cut
// off therefore does not take the silence for everyone else's death.
type members struct {
	self      member
	peers     map[string]*peer
	rounds    int
	lastRound time.Duration
}

type member struct{ model, id string }

type peer struct {
	beat
	round int // when it was last heard
}

// hear takes a beat that arrived at the given time, and reports whether its sender is new.
func (m *members) hear(b beat, now time.Duration) (newcomer bool) {
	if b.Worker == m.self.id {
		// Beats that were held up, and come back together, count once.
		if b.Sent > m.lastRound {
			m.rounds, m.lastRound = m.rounds+1, now
		}
		for id, p := range m.peers {
			if m.rounds-p.round >= leaseRounds {
				delete(m.peers, id)
			}
		}
		return false
	}
	_, known := m.peers[b.Worker]
	m.peers[b.Worker] = &peer{b, m.rounds}
	return !known
}

func (m *members) settled() bool { return m.rounds >= settleRounds }

func (m *members) leased(partition int) bool {
	for _, p := range m.peers {
		if slices.Contains(p.Owns, partition) {
			return true
		}
	}
	return false
}

// staying returns the workers that want partitions, ourselves included, in order.
func (m *members) staying() []member {
	workers := []member{m.self}
	for id, p := range m.peers {
		if !p.Leaving {
			workers = append(workers, member{p.Model, id})
		}
	}
	slices.SortFunc(workers, func(a, b member) int { return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(a.id, b.id)) })
	return workers
}

// assign returns each partition's worker. The workers of one model get one run of partitions. As a new
// model rolls out its run only grows, so no partition goes back to the old one, to restart its streams again.
func assign(workers []member, partitions int) []string {
	owners := make([]string, partitions)
	for first, next := 0, 1; first < len(workers); next++ {
		if next == len(workers) || workers[next].model != workers[first].model {
			spread(owners, partitions*first/len(workers), partitions*next/len(workers), workers[first:next])
			first = next
		}
	}
	return owners
}

// spread gives each partition of a run to the worker that hashes highest with it, among those with room.
// Few partitions move when a worker comes or goes, and the workers' shares differ by at most one.
func spread(owners []string, from, to int, workers []member) {
	counts := map[string]int{}
	share, spare := (to-from)/len(workers), (to-from)%len(workers)
	for partition := from; partition < to; partition++ {
		var highest uint64
		for _, worker := range workers {
			if counts[worker.id] > share || counts[worker.id] == share && spare == 0 {
				continue
			}
			hash := sha256.Sum256(fmt.Appendf(nil, "%s/%d", worker.id, partition))
			if score := binary.LittleEndian.Uint64(hash[:]); score >= highest {
				owners[partition], highest = worker.id, score
			}
		}
		counts[owners[partition]]++
		if counts[owners[partition]] > share {
			spare--
		}
	}
}
