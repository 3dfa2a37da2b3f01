package pulse

import "github.com/pulsed/pulsed/pulse/plan"

// Settings are the thresholds, durations and labels of a model's decisions. A name is a node's or
// stage's name and a key, such as "alarm.threshold". A value is JSON text, such as 7 or ["hot"].
//
// Settings are not state: a snapshot holds none, and Model.Hash leaves them out.
type Settings map[string]string

// Tuning is a model's settings, checked and ready for its streams. It is safe for concurrent use.
type Tuning plan.Tuning

// Settings returns every setting, with the value that the model was compiled with. Equal values have equal text.
func (m *Model) Settings() Settings { return m.plan().Settings() }

// Tune checks settings, and lays them over the model's own. It takes the Settings of any model with the same hash.
func (m *Model) Tune(settings Settings) (*Tuning, error) {
	t, err := m.plan().Tune(settings)
	return (*Tuning)(t), err
}

// Tune puts the stream under a tuning of its model or, given nil, under the model's own settings.
// It applies to the rows that have yet to run, and outlasts Reset and Restore. It allocates nothing.
func (s *Stream) Tune(t *Tuning) error { return s.state.Tune((*plan.Tuning)(t)) }
