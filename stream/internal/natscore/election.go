package natscore

import (
	"cmp"
	"time"
)

const (
	// settleTime is how long a new service listens for others that start at the same moment.
	settleTime = 30 * time.Millisecond
	// reconnectRounds is how much longer peers are waited for after a reconnect, since they may have lost
	// the same server, and be up to 4 s from their next try.
	reconnectRounds = 8
)

type role string

const (
	starting role = "starting"
	standby  role = "standby"
	owner    role = "owner"
	// leaving is an owner that takes no more input, and whose place is not free yet.
	leaving role = "leaving"
)

// An election is one service's view of who should own the streams.
type election struct {
	role role
	// term is the highest that was seen, and since is when this service became the owner.
	term           int64
	since, started time.Time
	holds          bool // it has streams, or a checkpoint of them
	peers          map[string]*peer

	// alone says that nobody answered the roll call, and settled that settleTime has passed.
	alone, settled bool
	quietUntil     int // the round before which nothing is claimed
	// durable says that a durable worker was heard. Its store takes all input even while no worker runs,
	// so this never wears off.
	durable bool
}

// A peer is another service's last beat.
type peer struct {
	note
	heard time.Time
	round int
	// declined says that a handover to it has failed.
	declined bool
}

func (e *election) expire(round int) {
	for id, p := range e.peers {
		if round-p.round >= deadRounds && time.Since(p.heard) >= deadTime {
			delete(e.peers, id)
		}
	}
}

func (e *election) awaitPeers(round int) {
	e.quietUntil = round + deadRounds
	for _, p := range e.peers {
		p.round = round + reconnectRounds
	}
}

func (e *election) anyPeer(matches func(*peer) bool) *peer {
	for _, p := range e.peers {
		if matches(p) {
			return p
		}
	}
	return nil
}

// standing is what this service says of itself in a beat.
func (m *member) standing() note {
	e, shared := &m.election, &m.sharing.offered
	n := note{Kind: beat, From: m.id, Role: e.role, Fit: m.health.fit() && !m.stopping && !e.durable, Holds: e.holds, Number: m.rounds.started}
	if e.role == owner || e.role == leaving {
		n.Term, n.Since, n.Doubt = e.term, e.since, !m.Gate.isOpen()
		n.Serial, n.Size, n.Heir = shared.serial, len(shared.data), shared.heir
	}
	return n
}

func (m *member) beat() { m.send(m.link.all, m.standing(), nil) }

func (m *member) takeBeat(n note) {
	e := &m.election
	if n.From == m.id {
		if r := m.rounds.current; r != nil && n.Number == m.rounds.started {
			r.echoed = true
		}
		return
	}
	p := e.peers[n.From]
	if p == nil {
		p = &peer{}
		e.peers[n.From] = p
		m.sharing.newcomer = true
	}
	// A newcomer, or an owner that comes back, must learn at once how things stand.
	if p.Role == "" || e.role == owner && n.Role == owner && n.Doubt && m.Gate.isOpen() {
		m.beat()
	}
	p.note, p.heard, p.round = n, time.Now(), m.rounds.count
	if e.role != owner && e.role != leaving {
		e.term = max(e.term, n.Term)
		m.fetchFrom(p)
	}
}

func (m *member) takeGoodbye(n note) {
	delete(m.election.peers, n.From)
	if n.Role == leaving && m.election.role == standby { // It has ended or saved the streams itself.
		m.sharing.checkpoint, m.election.holds = nil, false
	}
}

// decide acts on the present view. It runs after every note and event.
func (m *member) decide() {
	if m.done {
		return
	}
	if !m.busy {
		m.checkHandover()
	}
	switch e := &m.election; {
	case m.busy:
	case e.role == owner:
		m.decideAsOwner()
	case m.handover != nil:
	case m.stopping:
		m.leave()
	case e.durable || e.anyPeer(func(p *peer) bool { return p.Role == owner || p.Role == leaving }) != nil:
		if e.role == starting {
			m.standBy(false)
		}
	case m.vacant() && !m.outranked():
		m.takeOver()
	}
	m.shareIfWanted()
	m.report()
}

func (m *member) decideAsOwner() {
	switch {
	case m.election.durable:
		m.handover = nil
		m.intake.ignore()
		m.move(m.streams.End, func() { m.standBy(true) })
	case m.rival() != nil:
		m.log.Warn(errReplaced.Error())
		m.standBy(false)
	case m.handover != nil:
	case (m.stopping || m.health.unfitRounds(m.rounds.count) >= deadRounds) && m.heir() != nil:
		m.beginHandover(m.heir().From)
	case m.stopping:
		m.leave()
	}
}

// vacant reports whether an owner, if there were one, would have been heard.
func (m *member) vacant() bool {
	e, l := &m.election, &m.link
	switch {
	case m.rounds.count < e.quietUntil || !m.conn.IsConnected():
		return false
	case e.role == standby:
		return !l.broken || !l.worked && !l.denied
	case l.broken:
		return l.denied || m.rounds.count >= deadRounds
	}
	return e.settled && (e.alone || m.rounds.count >= deadRounds && time.Since(e.started) >= deadTime)
}

// byPriority orders candidates, the best first.
func byPriority(a, b note) int {
	return cmp.Or(trueFirst(a.Fit, b.Fit), trueFirst(a.Holds, b.Holds), trueFirst(a.Role == standby, b.Role == standby), cmp.Compare(a.From, b.From))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (m *member) outranked() bool {
	self := m.standing()
	return m.election.anyPeer(func(p *peer) bool { return m.link.broken || byPriority(p.note, self) < 0 }) != nil
}

// rival returns another owner to which this one must give way. One that cannot be heard always does.
func (m *member) rival() *peer {
	self := m.standing()
	return m.election.anyPeer(func(p *peer) bool {
		order := cmp.Or(trueFirst(!p.Doubt, !self.Doubt), cmp.Compare(self.Term, p.Term), p.Since.Compare(self.Since), cmp.Compare(p.From, self.From))
		return p.Role == owner && (order < 0 || m.link.broken)
	})
}

// takeOver claims a vacant place. A new service has the streams of its own file, and a standby those of
// the last checkpoint.
func (m *member) takeOver() {
	if m.election.role == starting {
		m.claim()
		m.Ready()
		m.deliverKept(nil)
		return
	}
	saved := m.sharing.checkpoint
	m.claim()
	m.intake.keep()
	m.move(func() {
		if err := m.streams.Adopt(saved); err != nil {
			m.log.Warn("cannot use the last owner's checkpoint, so its streams start again", "error", err)
			_ = m.streams.Adopt(nil) // With nothing to read, nothing can fail.
		}
	}, func() {
		m.log.Warn("took over, since the owner has gone; input that was sent meanwhile is lost")
		m.deliverKept(nil)
	})
}

func (m *member) claim() {
	e := &m.election
	e.role, e.term, e.since = owner, e.term+1, time.Now().Round(0)
	m.sharing = sharing{serial: m.sharing.serial}
	if m.link.broken {
		m.releaseResults(forever)
	} else {
		m.releaseResults(m.Gate.now() + leaseTime)
	}
	m.beat()
}

// standBy gives up the streams. With erase, their file goes too, since they have ended or moved.
func (m *member) standBy(erase bool) {
	e := &m.election
	first := e.role == starting
	e.role, e.holds, m.handover = standby, false, nil
	m.Gate.hold()
	m.intake.ignore()
	m.beat()
	m.move(func() { m.streams.Forget(erase) }, func() {
		m.dropResults()
		if !e.durable && !m.stopping {
			m.log.Info("standing by, since another service has the streams")
		}
		m.report()
		if first {
			m.Ready()
		}
	})
}
