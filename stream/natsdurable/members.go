package natsdurable

import (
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
	Worker  string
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
	self      string
	peers     map[string]*peer
	rounds    int
	lastRound time.Duration
}

type peer struct {
	beat
	round int // when it was last heard
}

// hear takes a beat that arrived at the given time, and reports whether its sender is new.
func (m *members) hear(b beat, now time.Duration) (newcomer bool) {
	if b.Worker == m.self {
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
func (m *members) staying() []string {
	workers := []string{m.self}
	for id, p := range m.peers {
		if !p.Leaving {
			workers = append(workers, id)
		}
	}
	slices.Sort(workers)
	return workers
}

// assign gives each partition to the worker that hashes highest with it, among those with room. Few
// partitions move when a worker comes or goes, and the workers' shares differ by at most one.
func assign(workers []string, partitions int) []string {
	owners, counts := make([]string, partitions), map[string]int{}
	share, spare := partitions/len(workers), partitions%len(workers)
	for partition := range owners {
		var highest uint64
		for _, worker := range workers {
			if counts[worker] > share || counts[worker] == share && spare == 0 {
				continue
			}
			hash := sha256.Sum256(fmt.Appendf(nil, "%s/%d", worker, partition))
			if score := binary.LittleEndian.Uint64(hash[:]); score >= highest {
				owners[partition], highest = worker, score
			}
		}
		if counts[owners[partition]]++; counts[owners[partition]] > share {
			spare--
		}
	}
	return owners
}
