package plan

import (
	"bytes"
	"cmp"
	le "encoding/binary"
	"hash/crc32"
	"iter"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The package's doc comment describes the format.
const (
	snapshotMagic   = "PLSNAP"
	snapshotVersion = 1
	headerBytes     = len(snapshotMagic) + 2 + 32 + 8 + 1
	checksumBytes   = 4
	latestT         = 1 << 52
	maxRows         = 1 << 60
	startName       = "start"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// held returns how many rows of the slot mean something at t.
func (s *slot) held(t int64) int {
	if !s.ring {
		return 1
	}
	return int(min(s.pushed.At(t), int64(s.rows)))
}

// places yields, for each unit that the slot holds at t, its first byte in the state and in a snapshot,
// where rows stand oldest first and in the graph's own order.
func (s *slot) places(t int64) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		units, rowBytes := cmp.Or(len(s.order), s.words), s.words*wordBytes
		for r, held := 0, s.held(t); r < held; r++ {
			row := 0
			if s.ring {
				row = int((s.pushed.At(t) - int64(held-r)) % int64(s.rows))
			}
			for i := range units {
				logical := i
				if s.order != nil {
					logical = int(s.order[i])
				}
				if !yield(s.offset*wordBytes+row*rowBytes+s.turned(i, t)*s.unit, r*rowBytes+logical*s.unit) {
					return
				}
			}
		}
	}
}

// copyUnit copies one unit between a stream's state and a snapshot, which is little-endian.
func (s *slot) copyUnit(dst, src []byte) {
	switch s.unit {
	case 1:
		dst[0] = src[0]
	case 2:
		le.LittleEndian.PutUint16(dst, le.NativeEndian.Uint16(src))
	default:
		le.LittleEndian.PutUint32(dst, le.NativeEndian.Uint32(src))
	}
}

func backlogName(port *Port) string { return "input:" + port.Name }

// Snapshot appends the stream's state to dst.
func (s *Stream) Snapshot(dst []byte) ([]byte, error) {
	if s.err != nil {
		return dst, fault.Wrap(s.err, fault.BadValue, "a failed stream has no snapshot")
	}
	start := len(dst)
	dst = le.LittleEndian.AppendUint16(append(dst, snapshotMagic...), snapshotVersion)
	dst = append(le.LittleEndian.AppendUint64(append(dst, s.model.hash[:]...), uint64(s.t)), 0)
	if s.ended {
		dst[len(dst)-1] = 1
		return le.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli)), nil
	}
	entry := func(name string, words int) []byte {
		dst = append(le.LittleEndian.AppendUint32(dst, uint32(len(name))), name...)
		dst = append(le.LittleEndian.AppendUint32(dst, uint32(words)), make([]byte, 4*words)...)
		return dst[len(dst)-4*words:]
	}
	if s.start != 0 {
		le.LittleEndian.PutUint64(entry(startName, 2), math.Float64bits(s.start))
	}
	if s.unfilled {
		entry(unfilledName, 0)
	}
	state := memory.As[byte](s.state)
	for _, part := range s.model.slots {
		into := entry(part.name, part.held(s.t)*part.words)
		for from, to := range part.places(s.t) {
			part.copyUnit(into[to:], state[from:])
		}
	}
	for i := range s.ahead {
		into := entry(backlogName(&s.model.inputs[i]), len(s.ahead[i].waiting()))
		for j, word := range s.ahead[i].waiting() {
			le.LittleEndian.PutUint32(into[4*j:], math.Float32bits(word))
		}
	}
	return le.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli)), nil
}

// Restore checks a snapshot whole, and only then takes it on.
func (s *Stream) Restore(snapshot []byte) error {
	t, ended, entries, err := s.model.readSnapshot(snapshot)
	if err != nil {
		return err
	}
	s.Reset()
	s.t, s.ended = t, ended
	if ended {
		return nil
	}
	s.start = startOf(entries)
	_, s.unfilled = entries[unfilledName]
	word := func(data []byte, i int) float32 { return math.Float32frombits(le.LittleEndian.Uint32(data[4*i:])) }
	state := memory.As[byte](s.state)
	for _, part := range s.model.slots {
		data := entries[part.name]
		for to, from := range part.places(t) {
			part.copyUnit(state[to:], data[from:])
		}
	}
	for i := range s.ahead {
		data := entries[backlogName(&s.model.inputs[i])]
		for j := range len(data) / 4 {
			s.ahead[i].words = append(s.ahead[i].words, word(data, j))
		}
	}
	return nil
}

func (m *Model) readSnapshot(snapshot []byte) (t int64, ended bool, entries map[string][]byte, err error) {
	damaged := func(format string, args ...any) (int64, bool, map[string][]byte, error) {
		return 0, false, nil, fault.New(fault.BadSnapshot, format, args...)
	}
	if len(snapshot) < headerBytes+checksumBytes || !bytes.HasPrefix(snapshot, []byte(snapshotMagic)) {
		return damaged("these %d bytes are not a snapshot", len(snapshot))
	}
	body := snapshot[:len(snapshot)-checksumBytes]
	header := body[len(snapshotMagic):]
	if version := le.LittleEndian.Uint16(header); version != snapshotVersion {
		return damaged("the snapshot has format version %d, and this release reads up to %d", version, snapshotVersion)
	}
	if crc32.Checksum(body, castagnoli) != le.LittleEndian.Uint32(snapshot[len(body):]) {
		return damaged("the snapshot's checksum does not match: it is damaged or cut short")
	}
	hash := [32]byte(header[2:34])
	if !m.Accepts(hash) {
		return 0, false, nil, fault.New(fault.OtherSnapshot, "the snapshot is of model %x, and this is model %x", hash[:6], m.hash[:6])
	}
	t, ended = int64(le.LittleEndian.Uint64(header[34:])), header[42] != 0
	entries = readEntries(body[headerBytes:])
	if entries == nil || !m.canCount(t) || !isTime(startOf(entries)) {
		return damaged("the snapshot's contents are malformed")
	}
	for _, part := range m.slots {
		if part.ofEvents || part.lastRow || (part.earlierWords > 0 && len(entries[part.name]) == 4*part.earlierWords) {
			entries[part.name] = widened(entries[part.name], part.held(t), 4*part.words)
		}
		if part.ring && part.held(t) == 0 { // The first version queued zeros where padding waits for a row to repeat.
			delete(entries, part.name)
		}
		if part.doubles && len(entries[part.name]) == 2*part.held(t)*part.words {
			entries[part.name] = asDoubles(entries[part.name])
		}
	}
	if hash != m.hash && m.prefill.Length > 0 && t > 0 && !ended {
		m.prefillEntries(entries, t)
	}
	for _, part := range m.slots {
		if got, want := len(entries[part.name]), 4*part.held(t)*part.words; got != want && !ended {
			return damaged("the snapshot holds %d bytes of the state %q, and the model needs %d", got, part.name, want)
		}
	}
	for i := range m.inputs {
		if port := &m.inputs[i]; len(entries[backlogName(port)])%(4*port.words) != 0 {
			return damaged("the snapshot holds part of a row of input %q", port.Name)
		}
	}
	return t, ended, entries, nil
}

// startOf returns the time at which a snapshot's stream started, or NaN if its entry is malformed.
func startOf(entries map[string][]byte) float64 {
	switch data := entries[startName]; len(data) {
	case 0:
		return 0
	case 8:
		return math.Float64frombits(le.LittleEndian.Uint64(data))
	}
	return math.NaN()
}

func asDoubles(floats []byte) (doubles []byte) {
	for word := range slices.Chunk(floats, 4) {
		doubles = le.LittleEndian.AppendUint64(doubles, math.Float64bits(float64(math.Float32frombits(le.LittleEndian.Uint32(word)))))
	}
	return doubles
}

// widened fills each row of data up to a size with zeros. Data that is not so many shorter rows stays as it is.
func widened(data []byte, rows, size int) []byte {
	if len(data) >= rows*size || len(data)%rows != 0 {
		return data
	}
	wide, had := make([]byte, rows*size), len(data)/rows
	for r := range rows {
		copy(wide[r*size:], data[r*had:][:had])
	}
	return wide
}

// canCount reports whether every count of rows at t is far from overflowing.
func (m *Model) canCount(t int64) bool {
	return t >= 0 && t <= latestT && !slices.ContainsFunc(m.clocks, func(c *clock) bool {
		rise, per := sym.Rate(c.ready)
		return t/per > maxRows/max(rise, 1)
	})
}

// readEntries returns nil if data is not a list of entries.
func readEntries(data []byte) map[string][]byte {
	field := func(unit uint64) []byte {
		if len(data) < 4 || unit*uint64(le.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil
		}
		end := 4 + unit*uint64(le.LittleEndian.Uint32(data))
		value := data[4:end]
		data = data[end:]
		return value
	}
	entries := map[string][]byte{}
	for len(data) > 0 {
		name, words := field(1), field(4)
		if name == nil || words == nil {
			return nil
		}
		entries[string(name)] = words
	}
	return entries
}
