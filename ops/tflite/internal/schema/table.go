package schema

import (
	"math"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/pulsed/pulsed/internal/fault"
)

// A reader holds one file. Its tables panic where the file points outside itself, and Parse recovers.
type reader struct {
	data []byte
	// allowance is how many more elements may be read. Many fields can point to one long list, so
	// without it a small file could take any time and memory.
	allowance int64
}

// A refusal is the panic by which reading ends with a known cause.
type refusal struct{ error }

func refuse(code fault.Code, text string, args ...any) {
	panic(refusal{fault.New(code, text, args...)})
}

func (r *reader) spend(elements int) {
	r.allowance -= int64(elements)
	if r.allowance < 0 {
		refuse(fault.ModelTooLarge, "its lists are longer than a file of %d bytes can hold, or than the limit allows", len(r.data))
	}
}

// A table is one record of the file, whose fields are numbered. One that is absent has only defaults.
type table struct {
	*reader
	flat    flatbuffers.Table
	present bool
}

// tableAt follows the offset at a place.
func (r *reader) tableAt(place flatbuffers.UOffsetT) table {
	const cost = 16
	r.spend(cost)
	t := table{r, flatbuffers.Table{Bytes: r.data}, true}
	t.flat.Pos = t.flat.Indirect(place)
	return t
}

// place returns where a field lies, or 0.
func (t table) place(field int) flatbuffers.UOffsetT {
	if !t.present {
		return 0
	}
	offset := t.flat.Offset(flatbuffers.VOffsetT(4 + 2*field))
	if offset == 0 {
		return 0
	}
	return t.flat.Pos + flatbuffers.UOffsetT(offset)
}

func scalar[T any](t table, field int, get func([]byte) T, otherwise T) T {
	if place := t.place(field); place != 0 {
		return get(t.data[place:])
	}
	return otherwise
}

func (t table) byte(field int) int { return int(scalar(t, field, flatbuffers.GetInt8, 0)) }
func (t table) int(field int) int  { return int(scalar(t, field, flatbuffers.GetInt32, 0)) }

func (t table) table(field int) table {
	if place := t.place(field); place != 0 {
		return t.tableAt(place)
	}
	return table{reader: t.reader}
}

// vector returns the bytes of a list whose elements have this size, and where they start.
func (t table) vector(field, size int) (data []byte, start int64) {
	place := t.place(field)
	if place == 0 {
		return nil, 0
	}
	start = int64(t.flat.Vector(place - t.flat.Pos))
	end := start + int64(t.flat.GetUint32(t.flat.Indirect(place)))*int64(size)
	return t.data[start:end:end], start
}

func list[T any](t table, field, size int, get func([]byte) T) (values []T) {
	data, _ := t.vector(field, size)
	t.spend(len(data) / size)
	for ; len(data) > 0; data = data[size:] {
		values = append(values, get(data))
	}
	return values
}

func (t table) ints(field int) []int {
	return list(t, field, 4, func(data []byte) int { return int(flatbuffers.GetInt32(data)) })
}

func (t table) text(field int) string {
	data, _ := t.vector(field, 1)
	t.spend(len(data))
	return string(data)
}

// tables returns a list of tables, of which there may be at most so many.
func (t table) tables(field, most int, what string) (all []table) {
	data, start := t.vector(field, 4)
	if len(data)/4 > most {
		refuse(fault.ModelTooLarge, "it has %d %s, past the limit of %d", len(data)/4, what, most)
	}
	for place := start; place < min(start+int64(len(data)), math.MaxUint32); place += 4 {
		all = append(all, t.tableAt(flatbuffers.UOffsetT(place)))
	}
	return all
}
