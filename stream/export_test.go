package stream

import (
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/custody"
)

// StopTimer reports whether the service was due to wake by itself.
func (s *Service) StopTimer() bool { return s.loop.expiry.Stop() }

// SetDeaf reports an outage, or its end, as a transport would.
func (s *Service) SetDeaf(deaf bool) { keeper{loop: s.loop}.Report(custody.Condition{Deaf: deaf}) }

// AsCheckpoint returns saved streams as a service would have left them, had it run on and crashed.
func AsCheckpoint(data []byte, model *pulse.Model) ([]byte, error) {
	saved, err := parseSnapshot(data)
	if err != nil {
		return nil, err
	}
	shared, err := newSetup(model, Config{Inputs: saved.Inputs})
	if err != nil {
		return nil, err
	}
	saved.Running = true
	return shared.encodeSnapshot(saved)
}

// Burst delivers messages as a transport does that lends their data.
func (s *Service) Burst(deliver func()) { keeper{loop: s.loop}.Burst(true, deliver) }
