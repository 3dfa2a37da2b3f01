package demo

import (
	"fmt"
	"io"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/natsio"
)

const healthy = "healthy"

// A screen prints what is sent and what comes back, and times each result from the message that
// completed it.
type screen struct {
	w     io.Writer
	model *pulse.Model
	// scores is the output whose rows are timed.
	scores pulse.Port

	mutex     sync.Mutex
	sent      map[string][]time.Time
	latencies []time.Duration
	reported  int
}

func newScreen(w io.Writer, model *pulse.Model) *screen {
	return &screen{w: w, model: model, scores: model.Outputs()[0], sent: map[string][]time.Time{}}
}

func (s *screen) introduce(name, url string) {
	fmt.Fprintf(s.w, "Serving the %q detector at %s, on %s kernels, with %d bytes of state per stream.\n", name, url, s.model.Kernels(), s.model.StateBytes())
	fmt.Fprintf(s.w, "%d simulated machines send %d s of vibration at %d Hz, in messages of %v.\n\n", len(machines), seconds, rate, RealTime)
}

func (s *screen) sending(m machine, message int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if m.fault != "" && message == int64(m.onset*rate)/hop {
		s.line(m.onset, m.name, "develops a fault: %s", m.fault)
	}
	s.sent[m.name] = append(s.sent[m.name], time.Now())
}

func (s *screen) show(reading natsio.Reading) {
	now := time.Now()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	sent := s.sent[reading.Stream]
	position := float64(len(sent)*hop) / rate
	if event := reading.Event; event != nil && event.Kind == "start" && event.Label != healthy {
		s.line(position, reading.Stream, "DETECTED %s, since %.2f s, with score %.2f", event.Label, event.Time, event.Score)
	}
	if reading.Output != s.scores.Name {
		return
	}
	for row := range int64(len(reading.Values) / s.scores.Width()) {
		message := sort.Search(len(sent), func(message int) bool { return s.scores.Ready(int64(message+1)*hop) > reading.Step+row })
		if message < len(sent) {
			s.latencies = append(s.latencies, now.Sub(sent[message]))
		}
	}
	if recent := s.latencies[s.reported:]; len(recent) >= len(machines)*rate/hop {
		s.line(position, "", "latency %s", summary(recent))
		s.reported = len(s.latencies)
	}
}

func (s *screen) line(position float64, name, format string, args ...any) {
	fmt.Fprintf(s.w, "%5.2f s  %-8s  %s\n", position, name, fmt.Sprintf(format, args...))
}

func (s *screen) conclude() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.latencies) > 0 {
		fmt.Fprintf(s.w, "\n%d results came back. Latency from publishing samples to receiving their result: %s.\n", len(s.latencies), summary(s.latencies))
	}
}

func summary(latencies []time.Duration) string {
	sorted := slices.Sorted(slices.Values(latencies))
	milliseconds := func(percent int) float64 { return 1000 * sorted[(len(sorted)-1)*percent/100].Seconds() }
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", milliseconds(50), milliseconds(99))
}
