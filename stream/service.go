package stream

import (
	"context"

	"github.com/pulsed/pulsed/pulse"
)

// Service runs one model for any number of live streams, each input message at most once. Its methods
// are safe for concurrent use.
type Service struct{ loop *loop }

// NewService returns a service for model.
func NewService(model *pulse.Model, config Config) (*Service, error) {
	shared, err := newSetup(model, config)
	if err != nil {
		return nil, err
	}
	inside := &loop{setup: shared, entries: map[string]*entry{}}
	inside.work.L, inside.returned.L = &inside.mu, &inside.mu
	inside.changes = make(chan struct{}, 1)
	return &Service{inside}, nil
}

// Run serves until ctx ends or the transport fails. It then works off what it has received, and ends
// every stream, or saves them if there is a StateFile. On NATS, a service stands by while another has
// the same prefixes, and the streams are handed to one that stands by. The end of ctx is no error. A
// service runs once.
func (s *Service) Run(ctx context.Context, transport Transport) error {
	return s.loop.run(ctx, transport)
}

// Problem says why the service cannot do its work, or returns nil. To stand by is no problem.
func (s *Service) Problem() error { return s.loop.problem() }

// StandingBy reports whether another service has the streams.
func (s *Service) StandingBy() bool {
	s.loop.mu.Lock()
	defer s.loop.mu.Unlock()
	return s.loop.standingBy
}

// Load reports how busy the service is.
func (s *Service) Load() Load { return s.loop.load() }

// IDs returns the ids of the open streams, in no order.
func (s *Service) IDs() []string { return s.loop.ids() }
