package stagetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse"
)

// A Listener is a stream that keeps its events, and counts its rows.
type Listener struct {
	*pulse.Stream
	Events []pulse.Event
	Rows   int
}

// Listen opens a Listener.
func Listen(model *pulse.Model) *Listener {
	l := &Listener{}
	l.Stream = model.Open(func(out pulse.Output) {
		l.Rows += out.Rows
		if out.Event.Kind != "" {
			l.Events = append(l.Events, out.Event)
		}
	})
	return l
}

// RequireClosed checks that each start has its end, and that no event lies outside the input.
func RequireClosed(t *testing.T, events []pulse.Event, length float64, context ...any) {
	t.Helper()
	open := map[string]float64{}
	for _, e := range events {
		require.True(t, e.Time >= 0 && e.Time <= length, "%v: %+v is outside 0 to %g", context, e, length)
		start, isOpen := open[e.Label]
		require.Equal(t, e.Kind == "end", isOpen, "%v: %+v in %+v", context, e, events)
		require.LessOrEqual(t, start, e.Time, context...)
		delete(open, e.Label)
		if e.Kind == "start" {
			open[e.Label] = e.Time
		}
	}
	require.Empty(t, open, context...)
}
