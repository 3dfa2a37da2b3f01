package plan

import (
	le "encoding/binary"
	"slices"
)

// Prefill describes rows that a model puts before its signal, and that it lacked under its earlier hashes.
type Prefill struct {
	// Length is the most that they add to any wire, in units of T.
	Length int64
	// Rows holds the rows that they add to each output.
	Rows []int64
	// Renumber moves the steps in the state of each decision, by its name, past the rows that were added.
	Renumber map[string]func(state []int64)
}

// unfilledName is the entry that marks the snapshot of a stream which began without the prefill.
const unfilledName = "unfilled"

// Uncounted returns how many first rows of an output the stream neither delivers nor counts. One that
// began without the prefill keeps its numbering, since a jump would tell its readers of lost rows.
func (s *Stream) Uncounted(output int) int64 {
	if !s.unfilled || s.model.prefill.Rows == nil {
		return 0
	}
	return s.model.prefill.Rows[output]
}

// SetPrefill must come before any stream is restored.
func (m *Model) SetPrefill(p Prefill) { m.prefill = p }

// prefillEntries adapts the entries of a snapshot that was taken at t without the model's prefill.
// A young stream's queues lack their oldest rows, and get those of a stream that has heard silence.
func (m *Model) prefillEntries(entries map[string][]byte, t int64) {
	entries[unfilledName] = nil
	var silent map[string][]byte
	for _, part := range m.slots {
		data := entries[part.name]
		if renumber := m.prefill.Renumber[part.node]; renumber != nil && !part.ring && len(data) == 4*part.words {
			state := make([]int64, part.words/2)
			_, _ = le.Decode(data, le.LittleEndian, state) // The sizes agree.
			renumber(state)
			entries[part.name], _ = le.Append(nil, le.LittleEndian, state)
		}
		lacking := 4*part.held(t)*part.words - len(data)
		if !part.ring || lacking <= 0 || part.held(max(t-m.prefill.Length, 0)) == part.rows {
			continue
		}
		if silent == nil {
			silent = m.entriesAfterSilence(t)
		}
		if whole := silent[part.name]; len(whole) >= lacking {
			entries[part.name] = slices.Concat(whole[:lacking], data)
		}
	}
}

// entriesAfterSilence returns no entries if the model fails on silence.
func (m *Model) entriesAfterSilence(t int64) map[string][]byte {
	var s Stream
	s.Init(m, discard{})
	for done := int64(0); done < t && s.err == nil; done += m.block {
		for i := range m.inputs {
			_ = s.Write(i, make([]float32, int(min(m.block, t-done))*m.inputs[i].unitWords())) // Snapshot reports it.
		}
	}
	snapshot, err := s.Snapshot(nil)
	if err != nil {
		return map[string][]byte{}
	}
	return readEntries(snapshot[headerBytes : len(snapshot)-checksumBytes])
}

type discard struct{}

func (discard) Emit(int, int64, int, []float32) {}
