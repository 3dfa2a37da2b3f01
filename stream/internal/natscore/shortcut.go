package natscore

import (
	"sync"

	"github.com/pulsed/pulsed/internal/natstap"
)

// A shortcut takes an owner's input from the connection's tap straight to the service, past the client and the inbox.
// It is open only while input is simply delivered, so that all that is kept or trailed goes the long way.
type shortcut struct {
	mu   sync.Mutex // is held during a delivery
	open bool
	// remove takes the shortcut off the tap.
	remove func()
}

// set returns once no delivery is under way.
func (s *shortcut) set(open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = open
}

func (s *shortcut) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

// takeShortcut is a natstap.Taker, and so runs on the client's goroutine.
func (m *member) takeShortcut(messages []natstap.Message, behind bool) bool {
	s := &m.shortcut
	if behind {
		if caughtUp := s.isOpen() && m.awaitInbox(); !caughtUp {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		m.bursts.Burst(true, func() {
			for i := range messages {
				m.DeliverRaw(&messages[i])
			}
		})
	}
	return s.open
}

// awaitInbox returns true once the member has taken all that was in its inbox, and false if it is gone.
func (m *member) awaitInbox() bool {
	taken := make(chan struct{})
	m.post(func() { close(taken) })
	select {
	case <-taken:
		return true
	case <-m.closed:
		return false
	}
}
