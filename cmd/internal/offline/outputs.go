package offline

import (
	"cmp"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Outputs places the rows of a pipeline's outputs on the clock of its events, and names their values.
func Outputs(p *pipeline.Pipeline) []Signal {
	s := &session{Pipeline: p, out: p.Model.Outputs()}
	rate := cmp.Or(stream.RateOf(p.Inputs[0]).Hertz(), 1/cmp.Or(p.Model.Seconds(1), 1))
	signals := make([]Signal, len(s.out))
	for i, port := range s.out {
		signals[i] = Signal{Port: port, EventScale: 1}
		if port.Type == pulse.Events {
			continue
		}
		t, signal := s.track(i, rate), &signals[i]
		signal.Labels = labelsOf(p.Graph, p.Graph.Outputs()[i].Wire, port.Width())
		if t.channels != nil {
			signal.Labels = t.channels
		} else if t.classes != nil && len(t.classes.Names) == port.Width() {
			signal.Labels = t.classes.Names
		}
		if port.Rows > 0 {
			signal.Start, signal.Interval = t.time(0), 1/t.rate()
		}
	}
	return signals
}
