package plan

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/pulse/strided"
)

// An addressList makes the table of addresses that a kernel reads its input through.
type addressList struct {
	count   int // per row
	sources []addressSource
}

type addressSource struct {
	*buffer
	entries []addressEntry
}

type addressEntry struct{ place, bytes uint32 }

// tableEntries is how many addresses one kernel call gets, unless a single row needs more.
const tableEntries = 2048

// checkAddresses fails if so many more are past the limit.
func (b *Builder) checkAddresses(more int64) {
	if b.addresses+more > limit.Addresses {
		b.fail(fault.PlanTooLarge, "with it, the model reads one row through more than the limit of %d addresses", limit.Addresses)
	}
}

// addressing fills in a list for the given references, where zeroRef must be readable for so many
// words. It returns the buffers that they lie in.
func (b *Builder) addressing(list *addressList, refs []int64, zeros int) (reads []*buffer) {
	if blank := b.buffers[0]; blank.words < zeros {
		blank.words, blank.data = zeros, aligned(zeros)
	}
	b.checkAddresses(int64(len(refs)))
	list.count, b.addresses = len(refs), b.addresses+int64(len(refs))
	b.model.sizes.table = max(b.model.sizes.table, tableEntries, len(refs))
	sources, counts := map[*buffer]int{}, []int{}
	for _, r := range refs {
		buf := b.bufferOf(r)
		i, known := sources[buf]
		if !known {
			i, sources[buf] = len(reads), len(reads)
			reads, counts = append(reads, buf), append(counts, 0)
		}
		counts[i]++
	}
	// A long window has millions of entries, so their lists are not left to grow.
	for i, buf := range reads {
		list.sources = append(list.sources, addressSource{buf, make([]addressEntry, 0, counts[i])})
	}
	for place, r := range refs {
		source := &list.sources[sources[b.bufferOf(r)]]
		source.entries = append(source.entries, addressEntry{uint32(place), uint32(byteOf(r))})
	}
	return reads
}

func (l *addressList) fill(w *Worker, rows span) []*float32 {
	table := w.table[:rows.count*l.count]
	for i := range l.sources {
		source := &l.sources[i]
		if len(source.entries) == 1 && rows.count > 1 {
			source.fillColumn(w, table, l.count, rows)
			continue
		}
		for r := range rows.count {
			base, row := w.address(source.buffer, rows.first+r*rows.stride), table[r*l.count:]
			for _, e := range source.entries {
				row[e.place] = base + uintptr(e.bytes)
			}
		}
	}
	return pointers(table)
}

func (s *addressSource) fillColumn(w *Worker, table []uintptr, pitch int, rows span) {
	e := s.entries[0]
	if s.kind == indirect {
		from, step := s.offset+rows.first*s.pitch, rows.stride*s.pitch
		for i := int(e.place); i < len(table); i, from = i+pitch, from+step {
			table[i] = w.addresses[from] + uintptr(e.bytes)
		}
		return
	}
	address := w.address(s.buffer, rows.first)
	step := w.address(s.buffer, rows.first+rows.stride) - address
	for i := int(e.place); i < len(table); i, address = i+pitch, address+step {
		table[i] = address + uintptr(e.bytes)
	}
}

// runsOf returns the start of each run of n elements of v, after a copy unless all are contiguous.
func (b *Builder) runsOf(v View, n int) []int64 {
	if !v.Contiguous(n) {
		v = viewOf(b.dense(v).buffer, v.Len(), v.Size)
	}
	return v.refs.Pick(strided.Steps(0, n, v.Len()/n)).List()
}
