package tflite_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tflite"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
)

// A subgraph is one under construction.
type subgraph struct{ schema.Subgraph }

type options = map[string]float64

func (s *subgraph) tensor(x schema.Tensor) int {
	if x.Name == "" {
		x.Name = fmt.Sprint("t", len(s.Tensors))
	}
	s.Tensors = append(s.Tensors, &x)
	return len(s.Tensors) - 1
}

func (s *subgraph) input(name string, kind schema.Type, shape ...int) int {
	s.Inputs = append(s.Inputs, s.tensor(schema.Tensor{Name: name, Type: kind, Shape: shape}))
	return len(s.Tensors) - 1
}

func (s *subgraph) output(name string, place int) {
	s.Tensors[place].Name, s.Outputs = name, append(s.Outputs, place)
}

func constant[T memory.Number](s *subgraph, kind schema.Type, values []T, shape ...int) int {
	return s.tensor(schema.Tensor{Type: kind, Shape: shape, Buffer: &schema.Buffer{Data: memory.As[byte](values)}})
}

func (s *subgraph) floats(values ...float32) int {
	return constant(s, schema.Float32, values, len(values))
}
func (s *subgraph) ints(values ...int32) int { return constant(s, schema.Int32, values, len(values)) }

func (s *subgraph) quantise(place int, scale float32, zero int64) int {
	s.Tensors[place].Scales, s.Tensors[place].Zeros = []float32{scale}, []int64{zero}
	return place
}

// effect adds an operator with no output.
func (s *subgraph) effect(name string, o options, inputs ...int) *schema.Operator {
	s.Operators = append(s.Operators, &schema.Operator{Name: name, Inputs: inputs, Options: schema.Options{Numbers: o}})
	return s.Operators[len(s.Operators)-1]
}

func (s *subgraph) add(kind schema.Type, name string, o options, inputs ...int) int {
	s.effect(name, o, inputs...).Outputs = []int{s.tensor(schema.Tensor{Type: kind})}
	return len(s.Tensors) - 1
}

func (s *subgraph) float(name string, inputs ...int) int {
	return s.add(schema.Float32, name, nil, inputs...)
}

func (s *subgraph) handle(variable string) int {
	place := s.add(schema.Resource, "VAR_HANDLE", nil)
	s.Operators[len(s.Operators)-1].Options.Texts = map[string]string{"shared_name": variable}
	return place
}

func modelOf(subgraphs ...*subgraph) *schema.Model {
	m := &schema.Model{}
	for _, s := range subgraphs {
		m.Subgraphs = append(m.Subgraphs, &s.Subgraph)
	}
	return m
}

func stream(t *testing.T, m *schema.Model, opts tflite.Options, inputs streamtest.Tensors) streamtest.Tensors {
	f, err := tflite.Parse(encode(m))
	require.NoError(t, err)
	g, err := f.Graph(opts)
	require.NoError(t, err)
	model, err := ops.Compile(g)
	require.NoError(t, err)
	outputs, err := streamtest.Run(model, inputs, 1)
	require.NoError(t, err)
	return outputs
}

type offset = flatbuffers.UOffsetT

// A writer writes a file. A table's fields are given in order, and those that are nil are left out.
type writer struct {
	*flatbuffers.Builder
	codes, buffers []offset
	places         map[*schema.Buffer]int
}

func (w *writer) table(fields ...any) offset {
	w.StartObject(len(fields))
	for slot, field := range fields {
		switch value := field.(type) {
		case nil:
			continue
		case offset:
			w.PrependUOffsetT(value)
		case int:
			w.PrependInt32(int32(value))
		case int8:
			w.PrependInt8(value)
		case bool:
			w.PrependBool(value)
		case float32:
			w.PrependFloat32(value)
		case int64:
			w.PrependInt64(value)
		}
		w.Slot(slot)
	}
	return w.EndObject()
}

func vector[T any](w *writer, values []T, size int, prepend func(T)) offset {
	w.StartVector(size, len(values), size)
	for _, value := range slices.Backward(values) {
		prepend(value)
	}
	return w.EndVector(len(values))
}

func (w *writer) ints(values []int) offset {
	return vector(w, values, 4, func(value int) { w.PrependInt32(int32(value)) })
}

func (w *writer) tables(tables ...offset) offset { return vector(w, tables, 4, w.PrependUOffsetT) }

func (w *writer) finish(root offset) []byte {
	w.FinishWithFileIdentifier(root, []byte(schema.Identifier))
	return w.FinishedBytes()
}

func newWriter() *writer {
	w := &writer{Builder: flatbuffers.NewBuilder(0), places: map[*schema.Buffer]int{nil: 0}}
	w.buffers = []offset{w.table()}
	return w
}

func encode(m *schema.Model) []byte {
	w := newWriter()
	var subgraphs []offset
	for _, s := range m.Subgraphs {
		var tensors, operators []offset
		for _, x := range s.Tensors {
			tensors = append(tensors, w.tensor(x))
		}
		for _, op := range s.Operators {
			operators = append(operators, w.operator(op))
		}
		subgraphs = append(subgraphs, w.table(w.tables(tensors...), w.ints(s.Inputs), w.ints(s.Outputs), w.tables(operators...)))
	}
	names := func(aliases map[int]string) offset {
		var entries []offset
		for _, place := range slices.Sorted(maps.Keys(aliases)) {
			entries = append(entries, w.table(w.CreateString(aliases[place]), place))
		}
		return w.tables(entries...)
	}
	signatures := w.tables(w.table(names(m.InputAliases), names(m.OutputAliases)))
	return w.finish(w.table(3, w.tables(w.codes...), w.tables(subgraphs...), nil, w.tables(w.buffers...), nil, nil, signatures))
}

func (w *writer) tensor(x *schema.Tensor) offset {
	if _, written := w.places[x.Buffer]; !written {
		buffer := w.table(w.CreateByteVector(x.Buffer.Data))
		if x.Buffer.Data == nil {
			buffer = w.table(nil, x.Buffer.Offset, int64(4))
		}
		w.places[x.Buffer], w.buffers = len(w.buffers), append(w.buffers, buffer)
	}
	quantisation := w.table(nil, nil, vector(w, x.Scales, 4, w.PrependFloat32), vector(w, x.Zeros, 8, w.PrependInt64), nil, nil, x.Axis)
	var sparsity any
	if x.Sparsity != nil {
		var order []int
		var levels []offset
		for _, level := range x.Sparsity.Levels {
			table := w.table(level.Segments != nil, level.Size, int8(1), w.table(w.ints(level.Segments)), int8(1), w.table(w.ints(level.Indices)))
			order, levels = append(order, level.Axis), append(levels, table)
		}
		sparsity = w.table(w.ints(order), w.ints(x.Sparsity.Blocked), w.tables(levels...))
	}
	return w.table(w.ints(x.Shape), int8(x.Type), w.places[x.Buffer], w.CreateString(x.Name), quantisation, x.Variable, sparsity)
}

func (w *writer) operator(op *schema.Operator) offset {
	code := slices.Index(schema.Builtins, op.Name)
	if code < 0 {
		code = slices.Index(schema.Builtins, "CUSTOM")
	}
	w.codes = append(w.codes, w.table(int8(min(code, 127)), w.CreateString(op.Name), nil, code))
	kind, fields := w.options(op.Options)
	return w.table(len(w.codes)-1, w.ints(op.Inputs), w.ints(op.Outputs), int8(kind), w.table(fields...), nil, nil, nil, w.ints(op.Intermediates))
}

// options returns the first table that has a field for each option.
func (w *writer) options(o schema.Options) (kind int, fields []any) {
	given := len(o.Numbers) + len(o.Lists) + len(o.Texts)
	for _, kind := range slices.Sorted(maps.Keys(schema.OptionTables)) {
		fields, found := []any{}, 0
		for field := range strings.FieldsSeq(schema.OptionTables[kind]) {
			name, form, _ := strings.Cut(strings.TrimSuffix(field, "=1"), ":")
			var value any
			if number, has := o.Numbers[name]; has {
				value = map[string]any{"": int(number), "b": int8(number), "f": float32(number)}[form]
			} else if list, has := o.Lists[name]; has {
				value = w.ints(list)
			} else if text, has := o.Texts[name]; has {
				value = w.CreateString(text)
			}
			fields = append(fields, value)
			if value != nil {
				found++
			}
		}
		if given > 0 && found == given {
			return kind, fields
		}
	}
	return 0, nil
}
