package onnx_test

import (
	"errors"
	"maps"
	"math"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// FuzzImport takes its bytes as a file or, since most changes to a file only break its encoding,
// as choices from which a graph is drawn.
func FuzzImport(f *testing.F) {
	for _, example := range operatorExamples {
		f.Add(example.body.build(example.opset, 2, 3).Bytes(), false)
		f.Add(example.body.build(example.opset, "T", 3).Bytes(), false)
	}
	for _, example := range streamingExamples {
		if file := example.body.build(25, "T", 4).Bytes(); len(file) < 4000 {
			f.Add(file, false)
		}
	}
	f.Add(withFunctions(2), false)
	for i := range onnx.Operators() {
		f.Add([]byte{byte(i), 9, 2, byte(i), byte(i % 3), 1, 0, 2, 1, 3, 1, 2, 7, 1}, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, drawn bool) {
		if drawn {
			data = (*choices)(&data).model().Bytes()
		}
		before := allocated()
		for _, err := range exercise(data) {
			if err != nil && (errors.Is(err, fault.Internal) || fault.CodeOf(err, "") == "") {
				for cause := errors.Unwrap(err); cause != nil; cause = errors.Unwrap(cause) {
					t.Log(cause)
				}
				t.Fatal(err)
			}
		}
		if used := allocated() - before; used > 8*limit.FoldedBytes {
			t.Fatalf("a file of %d bytes took %d MiB", len(data), used>>20)
		}
	})
}

func allocated() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// exercise loads a file in each way, and streams a few steps.
func exercise(data []byte) (errs []error) {
	f, err := onnx.Parse(data)
	if err != nil {
		return []error{err}
	}
	ways := []onnx.Options{{}, {Window: 2, Hop: 1}}
	if pairs := f.LikelyCarry(); len(pairs) > 0 {
		ways = append(ways, onnx.Options{Carry: pairs})
	}
	for _, opts := range ways {
		compiled, err := compile(f, opts)
		if err == nil {
			err = streamBriefly(compiled)
		}
		errs = append(errs, err)
		if errors.Is(err, fault.TensorTooLarge) || errors.Is(err, fault.PlanTooLarge) {
			break
		}
	}
	return errs
}

func streamBriefly(compiled *pulse.Model) error {
	const steps, maxElements = 7, 1 << 16
	for _, port := range slices.Concat(compiled.Inputs(), compiled.Outputs()) {
		if float64(port.Width())*float64(steps*port.Rows/port.Per+port.Lookahead+port.Ready(steps)+1) > maxElements {
			return nil
		}
	}
	inputs := streamtest.Tensors{}
	for _, port := range compiled.Inputs() {
		inputs[port.Name] = pulse.NewTensor(port.Type, slices.Insert(port.Row, port.Axis, int(steps*port.Rows/port.Per))...)
	}
	_, err := streamtest.Run(compiled, inputs, 3)
	return err
}

// choices are consumed one by one. Once they run out, the first option is taken.
type choices []byte

func (c *choices) below(n int) int {
	if len(*c) == 0 {
		return 0
	}
	next := int((*c)[0])
	*c = (*c)[1:]
	return next % n
}

func oneOf[T any](c *choices, options ...T) T { return options[c.below(len(options))] }

func (c *choices) number() int { return oneOf(c, 1, 2, 0, -1, 3, 4, -2, 6, 40, -end, end) }

func (c *choices) numbers() (list []int) {
	for range oneOf(c, 1, 2, 3, 4, 6, 0) {
		list = append(list, c.number())
	}
	return list
}

var (
	integerAttributes = strings.Fields(`axis axes perm keepdims to group kernel_shape strides dilations pads ceil_mode output_padding
		output_shape blocksize batch_dims upper exclusive reverse layout linear_before_reset onesided inverse num_groups fmod split
		count_include_pad allowzero start end k p new_axis is_causal left_window_size q_num_heads kv_num_heads num_heads interleaved`)
	textAttributes = map[string][]string{
		"mode": {"reflect", "edge", "wrap", "linear", "CRD"}, "auto_pad": {"SAME_UPPER", "SAME_LOWER"}, "reduction": {"add", "max"},
		"direction": {"reverse", "bidirectional"}, "equation": {"ij,kj->ik", "ii", "...i,...i", "ij,jk", "bij,bik->jk"},
		"coordinate_transformation_mode": {"asymmetric", "align_corners"},
	}
)

func (c *choices) model() model {
	shape := oneOf(c, []any{"T"}, []any{"T", 2}, []any{1, 2, "T"}, []any{"T", 1, 2}, []any{1, 4, "T", 2}, []any{2, "2*T", 2})
	m := newModel(9 + c.below(21))
	values := []string{m.Input("x", shape...)}
	for range 1 + c.below(8) {
		kind, args, attributes := oneOf(c, onnx.Operators()...), []any{}, attrs{}
		for range 1 + c.below(7) {
			args = append(args, c.input(m, values))
		}
		for range c.below(4) {
			if name := oneOf(c, slices.Concat(integerAttributes, slices.Sorted(maps.Keys(textAttributes)))...); textAttributes[name] != nil {
				attributes[name] = oneOf(c, textAttributes[name]...)
			} else {
				attributes[name] = c.numbers()
			}
		}
		values = append(values, m.several(kind, oneOf(c, 1, 1, 2, 3), append(args, attributes)...)...)
	}
	m.Output("y", values[len(values)-1])
	return m
}

func (c *choices) input(m model, values []string) any {
	earlier := func() string { return values[len(values)-1-c.below(len(values))] }
	switch c.below(9) {
	case 0, 1:
		return earlier()
	case 2:
		var list ints
		for _, number := range c.numbers() {
			list = append(list, int64(number))
		}
		return list
	case 3:
		return c.number()
	case 4:
		return oneOf(c, 0.5, 2, 0, -1e9, math.NaN())
	case 5:
		shape := make([]int, 1+c.below(4))
		for i := range shape {
			shape[i] = oneOf(c, 1, 2, 4, 3, 0)
		}
		return noise(shape...)
	case 6:
		return m.op("Shape", earlier())
	case 7:
		return m.op("Range", 0, m.size(earlier(), c.number()), 1)
	}
	return ""
}
