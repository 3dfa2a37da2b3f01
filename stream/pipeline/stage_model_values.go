package pipeline

import (
	"crypto/sha256"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
)

var fixedValue = settings.OrFile(settings.OneOrMore(settings.AnyNumber()), ".npy")

// partOf returns the part of its model that a stage runs.
func partOf(s *stage) onnx.Part {
	return onnx.Part{Inputs: s.Node("cut_inputs").Texts(), Outputs: s.Node("cut_outputs").Texts()}
}

func carryOf(s *stage) map[string]string {
	pairs := map[string]string{}
	for _, entry := range s.Node("carry").Entries {
		pairs[entry.Key.Text] = entry.Value.Text
	}
	return pairs
}

// readArrays loads the files that `set` names.
func readArrays(s *stage) {
	s.arrays = map[*settings.Node]*pulse.Tensor{}
	byName := func(a, b settings.Entry) int { return strings.Compare(a.Key.Text, b.Key.Text) }
	for _, entry := range slices.SortedFunc(slices.Values(s.Node("set").Entries), byName) {
		if !fixedValue.NamesFile(entry.Value) {
			continue
		}
		at, path, found := s.resolveData("set", entry.Value)
		if !found {
			continue
		}
		x, err := at.ReadArray(path)
		if !s.failed("set", err) {
			s.arrays[entry.Value] = x
			s.dependsOn([]any{x.Fact().String(), sha256.Sum256(pulse.MemoryOf(x))})
		}
	}
}

// valueFor returns what `set` gives an input, or nil if that is at fault.
func (s *stage) valueFor(port onnx.Port, value *settings.Node) *pulse.Tensor {
	switch {
	case s.arrays[value] != nil:
		return s.arrays[value]
	case port.Type == pulse.Float32:
		return pulse.Floats(settings.Numbers[float32](value))
	case slices.ContainsFunc(settings.Numbers[float64](value), func(x float64) bool { return x != math.Trunc(x) || math.Abs(x) > 1<<53 }):
		s.fault("set", "found %v for %q; expected whole numbers, since it is %v", value, port.Name, port.Type)
		return nil
	}
	return pulse.Ints(settings.Numbers[int64](value))
}
