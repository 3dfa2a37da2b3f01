package stream

import "github.com/pulsed/pulsed/pulse"

// StopTimer reports whether the service was due to wake by itself.
func (s *Service) StopTimer() bool { return s.loop.expiry.Stop() }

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
