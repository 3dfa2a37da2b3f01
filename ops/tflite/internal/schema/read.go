package schema

import (
	"runtime"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
)

const (
	version = 3
	// maxTensors bounds a file's tensors, and its buffers.
	maxTensors = 4 * limit.Nodes
	// maxListed bounds the elements of all of a file's lists but its buffers.
	maxListed = 1 << 26
)

// Has reports whether data starts as a TFLite file does.
func Has(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == Identifier }

// Parse reads a file. The model's buffers point into data.
func Parse(data []byte) (model *Model, err error) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case refusal:
			err = reason.error
		case runtime.Error:
			err = fault.New(fault.NotModel, "the file is cut short or damaged: it points past its %d bytes; download or convert the model again", len(data))
		default:
			panic(reason)
		}
	}()
	r := &reader{data: slices.Clip(data), allowance: min(4*int64(len(data))+1024, maxListed)}
	return (&parser{}).model(r.tableAt(0)), nil
}

// A parser holds the lists that a file's subgraphs share. The numbers of fields are those of LiteRT's schema.fbs.
type parser struct {
	codes              []Operator
	buffers            []*Buffer
	tensors, operators int // so far
}

func (p *parser) model(t table) *Model {
	if got := t.int(0); got != version {
		refuse(fault.Unsupported, "it has version %d of the TFLite format, and only %d is supported", got, version)
	}
	for _, code := range t.tables(1, limit.Nodes, "kinds of operator") {
		// The code outgrew its first field, which is one byte.
		kind := Operator{Name: builtinName(int32(max(code.byte(0), code.int(3))))}
		if kind.Name == "CUSTOM" {
			kind = Operator{Name: code.text(1), Custom: true}
		}
		p.codes = append(p.codes, kind)
	}
	m := &Model{Buffers: p.readBuffers(t)}
	for _, subgraph := range t.tables(2, limit.Nodes, "subgraphs") {
		m.Subgraphs = append(m.Subgraphs, p.subgraph(subgraph))
	}
	if len(m.Subgraphs) == 0 {
		refuse(fault.Malformed, "it has no subgraph")
	}
	for _, signature := range t.tables(7, limit.Nodes, "signatures") {
		if signature.int(4) == 0 && m.InputAliases == nil {
			m.InputAliases, m.OutputAliases = aliases(signature, 0), aliases(signature, 1)
		}
	}
	return m
}

// readBuffers returns those that differ.
func (p *parser) readBuffers(model table) (distinct []*Buffer) {
	byPlace, total := map[[2]int64]*Buffer{}, int64(0)
	for _, each := range model.tables(4, maxTensors, "buffers") {
		buffer := readBuffer(each)
		if buffer != nil {
			place := [2]int64{buffer.Offset, int64(len(buffer.Data))}
			if byPlace[place] == nil {
				byPlace[place], distinct, total = buffer, append(distinct, buffer), total+place[1]
			}
			buffer = byPlace[place]
		}
		p.buffers = append(p.buffers, buffer)
	}
	if total > int64(len(model.data)) {
		refuse(fault.Malformed, "its buffers overlap")
	}
	return distinct
}

// readBuffer returns nil for one that is empty.
func readBuffer(t table) *Buffer {
	data, start := t.vector(0, 1)
	// A large model's buffers follow its tables. An offset of 1 is a placeholder.
	if offset := scalar(t, 1, flatbuffers.GetInt64, 0); len(data) == 0 && offset > 1 {
		data, start = t.data[offset:][:scalar(t, 2, flatbuffers.GetInt64, 0)], offset
	}
	if len(data) == 0 {
		return nil
	}
	return &Buffer{data, start}
}

func aliases(signature table, field int) map[int]string {
	names := map[int]string{}
	for _, entry := range signature.tables(field, limit.Nodes, "names in a signature") {
		names[entry.int(1)] = entry.text(0)
	}
	return names
}

func (p *parser) subgraph(t table) *Subgraph {
	s := &Subgraph{}
	for _, each := range t.tables(0, maxTensors, "tensors") {
		s.Tensors = append(s.Tensors, p.tensor(each))
	}
	places := func(t table, field, least int) []int {
		list := t.ints(field)
		if at := slices.IndexFunc(list, func(i int) bool { return i < least || i >= len(s.Tensors) }); at >= 0 {
			refuse(fault.Malformed, "it uses tensor %d of a subgraph that has %d", list[at], len(s.Tensors))
		}
		return list
	}
	s.Inputs, s.Outputs = places(t, 1, 0), places(t, 2, 0)
	for place, each := range t.tables(3, limit.Nodes, "operators") {
		op := pick(p.codes, each.int(0), "kind of operator")
		op.Place, op.Inputs, op.Outputs, op.Intermediates = place, places(each, 1, Absent), places(each, 2, 0), places(each, 8, 0)
		op.Options = readOptions(each)
		s.Operators = append(s.Operators, &op)
	}
	p.tensors, p.operators = p.tensors+len(s.Tensors), p.operators+len(s.Operators)
	if p.tensors > maxTensors || p.operators > limit.Nodes {
		refuse(fault.ModelTooLarge, "it is past the limit of %d operators or %d tensors", limit.Nodes, maxTensors)
	}
	return s
}

func pick[T any](list []T, i int, what string) T {
	if i < 0 || i >= len(list) {
		refuse(fault.Malformed, "it uses %s %d, and has %d", what, i, len(list))
	}
	return list[i]
}

func (p *parser) tensor(t table) *Tensor {
	x := &Tensor{Name: t.text(3), Type: Type(t.byte(1)), Shape: t.ints(0), Variable: t.byte(5) != 0}
	if buffer := t.int(2); buffer != 0 {
		x.Buffer = pick(p.buffers, buffer, "buffer")
	}
	if signature := t.ints(7); len(signature) == len(x.Shape) && x.Buffer == nil && !x.Variable {
		x.Shape = signature
	}
	quantisation := t.table(4)
	x.Scales, x.Zeros = list(quantisation, 2, 4, flatbuffers.GetFloat32), list(quantisation, 3, 8, flatbuffers.GetInt64)
	x.Axis = quantisation.int(6)
	switch {
	case quantisation.byte(4) != 0:
		x.Obstacle = "it is quantised in blocks or in a custom way; quantise it by tensor or by channel"
	case t.int(10) != 0:
		x.Obstacle = "its values are in another file; convert the model into one file"
	}
	if sparsity := t.table(6); sparsity.present {
		x.Sparsity = readSparsity(sparsity)
	}
	return x
}

func readSparsity(t table) *Sparsity {
	s, order := &Sparsity{Blocked: t.ints(1)}, t.ints(0)
	for i, level := range t.tables(2, 2*limit.Rank, "axes in a sparse tensor") {
		s.Levels = append(s.Levels, Level{Axis: pick(order, i, "sparse axis"), Size: level.int(1)})
		if compressed := level.byte(0) != 0; compressed {
			s.Levels[i].Segments, s.Levels[i].Indices = append([]int{}, indices(level, 2)...), indices(level, 4)
		}
	}
	return s
}

// indices reads a list whose type is in one field, and which is itself in the next.
func indices(level table, field int) []int {
	const ofUint16, ofUint8 = 2, 3
	switch values := level.table(field + 1); level.byte(field) {
	case ofUint16:
		return list(values, 0, 2, func(data []byte) int { return int(flatbuffers.GetUint16(data)) })
	case ofUint8:
		return list(values, 0, 1, func(data []byte) int { return int(data[0]) })
	default:
		return values.ints(0)
	}
}
