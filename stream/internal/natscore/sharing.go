package natscore

import (
	"time"

	"github.com/pulsed/pulsed/stream/wire"
)

const (
	partBytes = 256 << 10
	// fetchTime is how long a fetch may pause, and still count as going on.
	fetchTime = 250 * time.Millisecond
)

// sharing moves saved streams from the owner to the standbys: checkpoints, and the last state at a
// handover. A beat names what there is, and a standby fetches it part by part, so it is never flooded.
type sharing struct {
	// On the owner.
	on, newcomer bool
	serial       int
	offered      offered
	pending      []byte // a checkpoint that waits while an older one is being fetched
	lastFetch    time.Time

	// On a standby.
	fetching   fetching
	checkpoint []byte
}

type offered struct {
	serial int
	data   []byte
	heir   string
}

type fetching struct {
	from         string
	serial, size int
	handedOver   bool
	data         []byte
	asked        time.Time
	whole        bool
}

// shareIfWanted has checkpoints made while there is a standby to take them.
func (m *member) shareIfWanted() {
	s := &m.sharing
	wanted := m.election.role == owner && !m.busy && len(m.election.peers) > 0
	switch {
	case wanted && (!s.on || s.newcomer):
		m.streams.Share(func(saved []byte) {
			m.post(func() {
				s.pending = saved
				m.sharePending()
			})
		})
	case !wanted && s.on:
		m.streams.Share(nil)
	}
	s.on, s.newcomer = wanted, false
}

func (m *member) sharePending() {
	switch s := &m.sharing; {
	case m.election.role != owner || !s.on:
		s.pending = nil
	case s.pending != nil && time.Since(s.lastFetch) > fetchTime:
		m.offerSaved(s.pending, "")
		s.pending = nil
	}
}

func (m *member) offerSaved(data []byte, heir string) {
	m.sharing.serial++
	m.sharing.offered = offered{m.sharing.serial, data, heir}
	m.beat()
}

func (m *member) takeFetch(n note) {
	s := &m.sharing
	if n.Serial != s.offered.serial || n.At < 0 || n.At >= len(s.offered.data) {
		return
	}
	rest := s.offered.data[n.At:]
	size := min(len(rest), partBytes, max(int(m.conn.MaxPayload())-wire.HeaderRoom, 1))
	m.send(m.link.to(n.From), note{Kind: part, Serial: n.Serial, At: n.At}, rest[:size])
	s.lastFetch = time.Now()
	if size == len(rest) {
		s.lastFetch = time.Time{}
	}
	if h := m.handover; h != nil && h.idleTicks < patienceTicks && s.offered.heir == n.From {
		h.idleTicks = 0
	}
}

// fetchFrom starts to fetch what a beat names, or asks again for a part that has not come.
func (m *member) fetchFrom(p *peer) {
	f := &m.sharing.fetching
	if p.Size == 0 || p.Heir != "" && p.Heir != m.id {
		return
	}
	if f.from != p.From || f.serial != p.Serial {
		*f = fetching{from: p.From, serial: p.Serial, size: p.Size, handedOver: p.Heir != ""}
	}
	if !f.whole && time.Since(f.asked) > fetchTime {
		m.askForPart()
	}
}

func (m *member) askForPart() {
	f := &m.sharing.fetching
	f.asked = time.Now()
	m.send(m.link.to(f.from), note{Kind: fetch, Serial: f.serial, At: len(f.data)}, nil)
}

func (m *member) takePart(n note, body []byte) {
	f := &m.sharing.fetching
	if f.whole || n.From != f.from || n.Serial != f.serial || n.At != len(f.data) {
		return
	}
	f.data = append(f.data, body...)
	if len(f.data) < f.size {
		m.askForPart()
		return
	}
	saved := f.data
	f.data, f.whole = nil, true
	switch h := m.handover; {
	case !f.handedOver:
		m.sharing.checkpoint, m.election.holds = saved, true
	case h != nil && h.other == n.From && !m.busy:
		m.inherit(saved)
	default: // The input that goes with them was given up, as at a reconnect.
		m.send(m.link.to(n.From), note{Kind: decline}, nil)
	}
}
