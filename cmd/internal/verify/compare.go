package verify

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// relativeTolerance is the worst error allowed, as a share of the largest finite expected magnitude,
// or of 1 if that is larger.
const relativeTolerance = 1e-4

const onTheWhole = "on the whole sequence"

// compareRows also returns what is wrong, or "". where says where the right values come from.
func (j judge) compareRows(streamed, whole *pulse.Tensor, where string) (Agreement, string) {
	steps := whole.Shape[0]
	if streamed.Shape[0] != steps || streamed.Len() != whole.Len() {
		return Agreement{}, fmt.Sprintf("has %d steps of %v, and %s %d of %v", streamed.Shape[0], streamed.Shape[1:], where, steps, whole.Shape[1:])
	}
	if j.rule == Bound {
		streamed, whole = asFloats(streamed), asFloats(whole)
	}
	for i, want := range whole.Ints {
		if got := streamed.Ints[i]; got != want {
			return Agreement{}, fmt.Sprintf("is %d in step %d of %d, and %d %s", got, i/(whole.Len()/steps), steps, want, where)
		}
	}
	agreement, worst := j.compareFloats(streamed.Floats, whole.Floats)
	agreement.Steps = steps
	if whole.Type != pulse.Float32 {
		agreement.Rule, agreement.Tolerance = Equal, 0
	}
	if agreement.Error <= agreement.Tolerance {
		return agreement, ""
	}
	limit := fmt.Sprintf("past the %s of %.2g", j.rule, agreement.Tolerance)
	if j.rule == Equal {
		limit = "though integer arithmetic must give the same"
	}
	return agreement, fmt.Sprintf("is %v in step %d of %d, and %v %s, %s", streamed.Floats[worst], worst/(whole.Len()/steps), steps, whole.Floats[worst], where, limit)
}

func (j judge) compareEvents(streamed, whole []pulse.Event) (Agreement, string) {
	var got, want []float32
	for i := range min(len(streamed), len(whole)) {
		if !sameOccasion(streamed[i], whole[i]) {
			return Agreement{}, fmt.Sprintf("has the event %+v, and on the whole sequence %+v", streamed[i], whole[i])
		}
		got, want = append(got, streamed[i].Score), append(want, whole[i].Score)
	}
	if len(streamed) != len(whole) {
		return Agreement{}, fmt.Sprintf("has %d events, and on the whole sequence %d", len(streamed), len(whole))
	}
	agreement, worst := j.compareFloats(got, want)
	agreement.Steps = len(whole)
	if agreement.Error <= agreement.Tolerance {
		return agreement, ""
	}
	return agreement, fmt.Sprintf("has the event %+v, whose score is %v on the whole sequence", streamed[worst], want[worst])
}

func sameOccasion(a, b pulse.Event) bool {
	a.Score, b.Score = 0, 0
	return a == b
}

// compareFloats finds the worst element. The error is infinite where non-finite values do not match.
func (j judge) compareFloats(streamed, whole []float32) (agreement Agreement, worst int) {
	least, most := math.Inf(1), math.Inf(-1)
	for i := range whole {
		got, want := float64(streamed[i]), float64(whole[i])
		if math.IsNaN(want) || math.IsInf(want, 0) {
			agreement.NonFinite++
		} else {
			least, most = min(least, want), max(most, want)
		}
		if got == want || (math.IsNaN(got) && math.IsNaN(want)) {
			continue
		}
		distance := math.Abs(got - want)
		if math.IsNaN(distance) {
			distance = math.Inf(1)
		}
		if distance > agreement.Error {
			agreement.Error, worst = distance, i
		}
	}
	agreement.Rule, agreement.Tolerance = j.rule, j.limit(least, most)
	return agreement, worst
}

func identical(a, b record) bool {
	return slices.Equal(a.rows.Ints, b.rows.Ints) && slices.EqualFunc(a.rows.Floats, b.rows.Floats, sameBits) &&
		slices.EqualFunc(a.events, b.events, func(a, b pulse.Event) bool { return sameOccasion(a, b) && sameBits(a.Score, b.Score) })
}

func sameBits(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
