package servicetest

import (
	"fmt"
	"strings"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

// Sum returns a model whose output "sum" is the running sum of its input "in", with rows of the given
// shape. Its results can be worked out by hand, and show every reset.
func Sum(row ...int) *pulse.Model {
	g := pulse.NewGraph()
	g.Source("in", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(append([]int{pulse.Time}, row...)...)})
	g.Output("sum", g.Chain(tensor.CumSum(0, false, false)))
	return compile(g)
}

// F32 returns values as f32le.
func F32(values ...float32) []byte { return signal.AppendF32LE(nil, values) }

// A Story is what was published of one stream id, in order.
type Story struct {
	// Runs[i] holds the rows that came before Statuses[i]. Rows after the last status make one more.
	Runs     [][]float32
	Statuses []stream.Status
}

// AddRows continues the story with rows.
func (s *Story) AddRows(values []float32) {
	if len(s.Runs) == len(s.Statuses) {
		s.Runs = append(s.Runs, nil)
	}
	s.Runs[len(s.Statuses)] = append(s.Runs[len(s.Statuses)], values...)
}

// AddStatus continues the story with a status.
func (s *Story) AddStatus(status stream.Status) {
	s.AddRows(nil)
	s.Statuses = append(s.Statuses, status)
}

// String tells the story, as in "[1 3] gap [5] refused running.lag end request".
func (s *Story) String() string {
	var words []string
	for i, run := range s.Runs {
		if len(run) > 0 {
			words = append(words, fmt.Sprint(run))
		}
		if i < len(s.Statuses) {
			words = append(words, brief(s.Statuses[i]))
		}
	}
	return strings.Join(words, " ")
}

// Summary is String without the rows.
func (s *Story) Summary() string {
	return (&Story{Runs: make([][]float32, len(s.Statuses)), Statuses: s.Statuses}).String()
}

func brief(status stream.Status) string {
	switch {
	case status.Event == stream.End:
		return "end " + status.Reason
	case status.Filled:
		return "gap filled"
	}
	return strings.TrimSpace(string(status.Event) + " " + string(status.Code))
}
