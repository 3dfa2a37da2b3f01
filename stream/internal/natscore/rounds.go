package natscore

import "time"

const (
	beatInterval = 500 * time.Millisecond
	// leaseTime is how long after sending a beat the owner may publish, once the server has had that beat.
	leaseTime = 1750 * time.Millisecond
	// A service counts as dead after deadTime and deadRounds, both with no beat from it.
	deadTime, deadRounds = 2250 * time.Millisecond, 4
	// answerTime is how long others are given to answer the first beat after a reconnect.
	answerTime = 250 * time.Millisecond
)

// rounds are a service's beats, each followed by a flush. When the flush returns, the service has had
// all that the server sent before it saw the beat. Counting in rounds keeps a service that was frozen
// or cut off from taking the silence for the death of the others.
type rounds struct {
	count   int // that have ended well
	started int
	current *round
	next    []func() // wait for a round that has yet to start
	// testLink lets the next beat out on a broken link.
	testLink bool

	reconnects  uint64
	reconnected time.Time
}

type round struct {
	sent           time.Time
	ticks, dropped int
	beaten, echoed bool
	then           []func()
}

// afterRound runs an event once a new round has ended, well or not, and at once if none can start.
func (m *member) afterRound(event func()) {
	if !m.conn.IsConnected() {
		event()
		return
	}
	m.rounds.next = append(m.rounds.next, event)
	if m.rounds.current == nil {
		m.startRound()
	}
}

func (m *member) startRound() {
	r := &m.rounds
	r.started++
	r.current = &round{sent: time.Now(), dropped: m.droppedNotes(), beaten: !m.link.broken || r.testLink, echoed: m.conn.Opts.NoEcho, then: r.next}
	m.beat()
	r.next, r.testLink = nil, false
	go func() {
		err := m.conn.FlushTimeout(FlushTimeout)
		m.post(func() { m.endRound(err) })
	}()
}

func (m *member) endRound(err error) {
	r, ended := &m.rounds, m.rounds.current
	r.current = nil
	m.checkConnection()
	m.health.unanswered = err != nil
	// A round proves nothing across a reconnect, or if a full inbox may have cost it a note.
	if err == nil && ended.sent.After(r.reconnected) && ended.dropped == m.droppedNotes() {
		r.count++
		if ended.beaten {
			m.judgeLink(ended.echoed)
		}
		if r.count == 1 {
			m.probeAtStart()
		}
		m.election.expire(r.count)
		m.renewLease(ended.sent)
	}
	for _, event := range ended.then {
		event()
	}
	if len(r.next) > 0 && r.current == nil {
		m.startRound()
	}
}

func (m *member) droppedNotes() (dropped int) {
	if len(m.link.subs) > 0 {
		dropped, _ = m.link.subs[0].Dropped()
	}
	return dropped
}

// renewLease lets results out, unless another service may have taken over.
func (m *member) renewLease(sent time.Time) {
	e := &m.election
	switch {
	case e.role != owner && e.role != leaving, m.rival() != nil:
	case m.link.broken:
		m.releaseResults(forever)
	case sent.Sub(m.rounds.reconnected) >= answerTime:
		m.releaseResults(sent.Sub(m.Gate.born) + leaseTime)
	}
}
