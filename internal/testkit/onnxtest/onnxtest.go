// Package onnxtest writes small ONNX files for tests.
package onnxtest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsed/pulsed/pulse"
)

// Model is an ONNX graph under construction.
type Model struct {
	// Opset defaults to 18.
	Opset int

	graph []byte
	names int
}

// Attrs are a node's attributes: int, float64, string, slices of these, *pulse.Tensor or *Model.
type Attrs map[string]any

func bytesField(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func textField(number protowire.Number, text string) []byte { return bytesField(number, []byte(text)) }

func intField(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

var typeCodes = map[pulse.DType]int64{pulse.Float32: 1, pulse.Int32: 6, pulse.Int64: 7, pulse.Bool: 9, pulse.Float64: 11}

func valueInfo(name string, t pulse.DType, shape []any) []byte {
	tensor := intField(1, typeCodes[t])
	var axes []byte
	for _, size := range shape {
		if n, fixed := size.(int); fixed {
			axes = append(axes, bytesField(1, intField(1, int64(n)))...)
		} else {
			axes = append(axes, bytesField(1, textField(2, fmt.Sprint(size)))...)
		}
	}
	if shape != nil {
		tensor = append(tensor, bytesField(2, axes)...)
	}
	return append(textField(1, name), bytesField(2, bytesField(1, tensor))...)
}

// Input declares a float32 input. Each size is an int, or the name of a symbolic axis.
func (m *Model) Input(name string, shape ...any) string {
	return m.TypedInput(name, pulse.Float32, shape...)
}

// TypedInput declares an input of any type.
func (m *Model) TypedInput(name string, t pulse.DType, shape ...any) string {
	m.graph = append(m.graph, bytesField(11, valueInfo(name, t, append([]any{}, shape...)))...)
	return name
}

// Output gives a value a name, and declares it as a float32 output.
func (m *Model) Output(name, value string, shape ...any) {
	m.TypedOutput(name, value, pulse.Float32, shape...)
}

// TypedOutput declares an output of any type, or of none if that is 0.
func (m *Model) TypedOutput(name, value string, t pulse.DType, shape ...any) {
	m.Named(name, "Identity", nil, []string{value}, name)
	m.graph = append(m.graph, bytesField(12, valueInfo(name, t, shape))...)
}

func (m *Model) newName(kind string) string {
	m.names++
	return fmt.Sprintf("%s_%d", kind, m.names)
}

func header(name string, code int64, shape []int) []byte {
	fields := append(textField(8, name), intField(2, code)...)
	for _, size := range shape {
		fields = append(fields, intField(1, int64(size))...)
	}
	return fields
}

func tensorFields(name string, x *pulse.Tensor) []byte {
	fields := header(name, typeCodes[x.Type], x.Shape)
	if x.Type == pulse.Float32 {
		raw, _ := binary.Append(nil, binary.LittleEndian, x.Floats)
		return append(fields, bytesField(9, raw)...)
	}
	for _, value := range x.Ints {
		fields = append(fields, intField(7, value)...)
	}
	return fields
}

// Const adds an initializer, and returns its name.
func (m *Model) Const(x *pulse.Tensor) string {
	name := m.newName("const")
	m.graph = append(m.graph, bytesField(5, tensorFields(name, x))...)
	return name
}

// Ints adds an int64 vector.
func (m *Model) Ints(values ...int64) string { return m.Const(pulse.Ints(values, len(values))) }

// Int adds an int64 scalar.
func (m *Model) Int(value int64) string { return m.Const(pulse.Ints([]int64{value})) }

// Float adds a float32 scalar.
func (m *Model) Float(value float32) string { return m.Const(pulse.Floats([]float32{value})) }

// Raw adds an initializer of an ONNX element type, from its bytes or from external data's keys and values.
func (m *Model) Raw(code int64, shape []int, raw []byte, external ...string) string {
	name := m.newName("const")
	fields := append(header(name, code, shape), bytesField(9, raw)...)
	for pair := range slices.Chunk(external, 2) {
		fields = append(fields, bytesField(13, textField(1, pair[0]), textField(2, pair[1]))...)
	}
	m.graph = append(m.graph, bytesField(5, fields)...)
	return name
}

// Op adds a node with one output, and returns that.
func (m *Model) Op(kind string, attrs Attrs, inputs ...string) string {
	return m.Ops(kind, attrs, 1, inputs...)[0]
}

// Ops adds a node with several outputs.
func (m *Model) Ops(kind string, attrs Attrs, outputs int, inputs ...string) []string {
	names := make([]string, outputs)
	for i := range names {
		names[i] = m.newName(kind)
	}
	m.Named(names[0], kind, attrs, inputs, names...)
	return names
}

// Named adds a node with a name, and with named outputs. Its kind may be "domain::Type".
func (m *Model) Named(name, kind string, attrs Attrs, inputs []string, outputs ...string) {
	node := append(textField(3, name), textField(4, kind)...)
	if domain, own, qualified := strings.Cut(kind, "::"); qualified {
		node = slices.Concat(textField(3, name), textField(4, own), textField(7, domain))
	}
	for _, in := range inputs {
		node = append(node, textField(1, in)...)
	}
	for _, out := range outputs {
		node = append(node, textField(2, out)...)
	}
	for _, key := range slices.Sorted(maps.Keys(attrs)) {
		node = append(node, bytesField(5, textField(1, key), attribute(attrs[key]), intField(20, attributeTypes[fmt.Sprintf("%T", attrs[key])]))...)
	}
	m.graph = append(m.graph, bytesField(1, node)...)
}

// attributeTypes holds ONNX's code for each type of attribute, which onnxruntime insists on.
var attributeTypes = map[string]int64{"float64": 1, "int": 2, "string": 3, "*pulse.Tensor": 4, "*onnxtest.Model": 5, "[]float64": 6, "[]int": 7, "[]string": 8}

func attribute(value any) (fields []byte) {
	float := func(number protowire.Number, f float64) []byte {
		return protowire.AppendFixed32(protowire.AppendTag(nil, number, protowire.Fixed32Type), math.Float32bits(float32(f)))
	}
	switch v := value.(type) {
	case int:
		return intField(3, int64(v))
	case float64:
		return float(2, v)
	case string:
		return textField(4, v)
	case *pulse.Tensor:
		return bytesField(5, tensorFields("", v))
	case *Model:
		return bytesField(6, v.graph)
	case []int:
		for _, each := range v {
			fields = append(fields, intField(8, int64(each))...)
		}
	case []float64:
		for _, each := range v {
			fields = append(fields, float(7, each)...)
		}
	case []string:
		for _, each := range v {
			fields = append(fields, textField(9, each)...)
		}
	default:
		panic(fmt.Sprintf("onnxtest: an attribute cannot be a %T", value))
	}
	return fields
}

// Branch returns an empty subgraph, whose names do not clash with those so far.
func (m *Model) Branch() *Model {
	m.names += 1000
	return &Model{names: m.names - 1000}
}

// Bytes returns the file's contents.
func (m *Model) Bytes() []byte {
	opset := int64(m.Opset)
	if opset == 0 {
		opset = 18
	}
	return slices.Concat(intField(1, 9), bytesField(7, m.graph), bytesField(8, intField(2, opset)))
}

// Write saves the model in a temporary folder, and returns its path.
func (m *Model) Write(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, os.WriteFile(path, m.Bytes(), 0o600))
	return path
}
