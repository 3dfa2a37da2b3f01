package natscore

import (
	"bytes"
	"encoding/json"
	"time"
)

const (
	// leadTime passes before the offer and after the last mark, so that a message reaches both services
	// within the overlap, whichever servers they use.
	leadTime            = 40 * time.Millisecond
	marks, markInterval = 12, 7 * time.Millisecond
	// patienceTicks is how long the owner waits for an heir that beats but makes no progress.
	patienceTicks = 40
)

// A handover moves the streams with no message lost or run twice. For a moment both services take input:
// the owner runs it, and the heir keeps it. Then the owner stops, and sends its streams with the trail of
// what it ran, by which the heir finds the first message that is its own.
type handover struct {
	// other is the heir or, for the heir, the owner.
	other               string
	receiving, accepted bool
	idleTicks           int
}

// heir returns the best service to hand over to, if any. A server within this process stops with it,
// and would cut the heir off, so the streams are then better saved or ended.
func (m *member) heir() (best *peer) {
	if m.link.broken || !m.conn.IsConnected() || m.conn.Opts.InProcessServer != nil {
		return nil
	}
	for _, p := range m.election.peers {
		if p.Fit && !p.declined && (p.Role == standby || p.Role == starting) && (best == nil || byPriority(p.note, best.note) < 0) {
			best = p
		}
	}
	return best
}

// during wraps an event so that it does nothing once the present handover is over.
func (m *member) during(event func()) func() {
	h := m.handover
	return func() {
		if m.handover == h {
			event()
		}
	}
}

func (m *member) beginHandover(heir string) {
	m.shortcut.set(false)
	m.handover, m.intake.trail = &handover{other: heir}, newTrail()
	m.after(leadTime, m.during(func() { m.send(m.link.to(heir), note{Kind: offer}, nil) }))
}

func (m *member) tickHandover() {
	h := m.handover
	if h == nil || h.receiving || m.busy {
		return
	}
	h.idleTicks++
	if !h.accepted {
		m.send(m.link.to(h.other), note{Kind: offer}, nil)
	}
}

func (m *member) takeOffer(n note) {
	switch {
	case m.election.role != standby || m.busy: // The offer will come again.
	case m.handover == nil && (m.stopping || m.election.durable):
		m.send(m.link.to(n.From), note{Kind: decline}, nil)
	case m.handover == nil:
		m.handover = &handover{other: n.From, receiving: true}
		m.intake.keep()
		m.intake.trail = newTrail()
		fallthrough
	case m.handover.other == n.From:
		m.send(m.link.to(n.From), note{Kind: accept}, nil)
	}
}

func (m *member) takeAnswer(n note) {
	switch h := m.handover; {
	case h == nil || h.other != n.From:
	case n.Kind == decline && h.receiving && !m.busy:
		m.handover = nil
		m.intake.ignore()
	case n.Kind == decline:
		h.idleTicks = patienceTicks
	case !h.receiving && !h.accepted:
		h.accepted = true
		m.sendMarks(1)
	}
}

func (m *member) sendMarks(number int) {
	m.after(markInterval, m.during(func() {
		m.send(m.link.all, note{Kind: mark, Number: number}, nil)
		if number < marks {
			m.sendMarks(number + 1)
		} else {
			m.after(leadTime, m.during(m.stopAndSend))
		}
	}))
}

func (m *member) takeMark(n note) {
	if m.intake.trail != nil {
		m.intake.trail.addMark(n.Number)
	}
}

// stopAndSend keeps later input, in case the heir fails.
func (m *member) stopAndSend() {
	h := m.handover
	ran, _ := json.Marshal(m.intake.trail) // It holds only integers.
	m.intake.keep()
	m.election.role = leaving
	var saved []byte
	var err error
	m.move(func() { saved, err = m.streams.Settle() }, func() {
		if err != nil {
			m.log.Warn("cannot hand the streams over", "error", err)
			h.idleTicks = patienceTicks
			return
		}
		// The round sends any results that wait, so that they come before the heir's.
		m.afterRound(m.during(func() { m.offerSaved(append(append(ran, '\n'), saved...), h.other) }))
	})
}

// checkHandover ends a handover that has succeeded or failed.
func (m *member) checkHandover() {
	h, e := m.handover, &m.election
	if h == nil {
		return
	}
	other := e.peers[h.other]
	switch {
	case h.receiving:
		if other == nil || other.Role == standby || e.durable || !m.conn.IsConnected() {
			m.handover = nil
			m.intake.ignore()
		}
	case e.role == leaving && other != nil && (other.Role == owner || other.Role == leaving):
		m.log.Info("handed the streams over")
		m.standBy(true)
	case other == nil || h.idleTicks >= patienceTicks || e.role == owner && !m.conn.IsConnected():
		if other != nil {
			other.declined = true
		}
		m.send(m.link.to(h.other), note{Kind: decline}, nil)
		m.handover, m.sharing.offered, e.role = nil, offered{}, owner
		m.deliverKept(nil)
	}
}

// inherit takes the streams that the owner has sent.
func (m *member) inherit(sent []byte) {
	var ran trail
	var err error
	line, saved, _ := bytes.Cut(sent, []byte("\n"))
	m.move(func() {
		err = json.Unmarshal(line, &ran)
		if err == nil {
			err = m.streams.Adopt(saved)
		}
	}, func() {
		from := m.handover.other
		m.handover = nil
		if err != nil {
			m.log.Warn("cannot use the streams that were handed over", "error", err)
			m.send(m.link.to(from), note{Kind: decline}, nil)
			m.intake.ignore()
			return
		}
		m.claim()
		m.log.Info("took the streams over")
		m.deliverKept(repeats(&ran, m.intake.trail))
	})
}
