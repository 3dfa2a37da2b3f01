package tflite

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
)

// simplifySpellings replaces what the converter spells with several operators by one.
func simplifySpellings(s *schema.Subgraph) {
	m := matcher{s, map[int]*schema.Operator{}, map[int]int{}, map[*schema.Operator]bool{}}
	for _, op := range s.Operators {
		for _, place := range op.Outputs {
			m.makers[place] = op
		}
		for _, place := range op.Inputs {
			m.readers[place]++
		}
	}
	for _, place := range s.Outputs {
		m.readers[place]++
	}
	for _, op := range s.Operators {
		switch {
		case op.Custom || len(op.Inputs) != 3 || len(op.Outputs) != 1 || slices.Contains(op.Inputs, schema.Absent):
		case op.Name == "CONCATENATION":
			m.listWrite(op)
		case op.Name == "BATCH_TO_SPACE_ND":
			m.dilation(op)
		}
	}
	s.Operators = slices.DeleteFunc(s.Operators, func(op *schema.Operator) bool { return m.dropped[op] })
}

// A matcher looks at how a subgraph's tensors are made.
type matcher struct {
	*schema.Subgraph
	makers  map[int]*schema.Operator
	readers map[int]int
	dropped map[*schema.Operator]bool
}

// operandsOf returns the inputs of the operator that makes a tensor, or nil unless that has this name and so many.
func (m matcher) operandsOf(place int, name string, inputs int) []int {
	op := m.makers[place]
	if op == nil || op.Custom || op.Name != name || len(op.Inputs) != inputs || slices.Contains(op.Inputs, schema.Absent) {
		return nil
	}
	return op.Inputs
}

// private returns the operator that makes a tensor, if it has one of these names and only one other reads it.
func (m matcher) private(place int, names ...string) *schema.Operator {
	op := m.makers[place]
	if op == nil || op.Custom || m.readers[place] != 1 || !slices.Contains(names, op.Name) || len(op.Outputs) != 1 || first(op.Inputs, schema.Absent) == schema.Absent {
		return nil
	}
	return op
}

// ints returns the values of a short constant of int32, or nil.
func (m matcher) ints(place int) (values []int) {
	const mostBytes = 256
	x := m.Tensors[place]
	if x.Type != schema.Int32 || x.Buffer == nil || x.Sparsity != nil || len(x.Buffer.Data) > mostBytes {
		return nil
	}
	for data := x.Buffer.Data; len(data) >= 4; data = data[4:] {
		values = append(values, int(int32(binary.LittleEndian.Uint32(data))))
	}
	return values
}

func (m matcher) allAre(place, value int) bool {
	return slices.Equal(slices.Compact(m.ints(place)), []int{value})
}

// listWrite finds where a loop writes item i of a list. The converter joins list[:i], the item and
// list[i+1:], whose shapes change from step to step.
func (m matcher) listWrite(join *schema.Operator) {
	before, item, after := join.Inputs[0], join.Inputs[1], join.Inputs[2]
	head, tail := m.operandsOf(before, "SLICE", 3), m.operandsOf(after, "SLICE", 3)
	if head == nil || tail == nil || head[0] != tail[0] || m.readers[before] != 1 || m.readers[after] != 1 ||
		join.Options.Numbers["axis"] != 0 || first(m.Tensors[item].Shape, 0) != 1 || !m.allAre(head[1], 0) || !m.allAre(tail[2], -1) {
		return
	}
	place, next := m.leading(head[2], -1), m.operandsOf(m.leading(tail[1], 0), "ADD", 2)
	if next == nil || next[0] != place || !m.allAre(next[1], 1) {
		return
	}
	m.dropped[m.makers[before]], m.dropped[m.makers[after]] = true, true
	join.Name, join.Inputs = listWrite, []int{head[0], place, item}
}

// leading returns the scalar with which a list starts, if all its other elements have this value.
func (m matcher) leading(list, others int) int {
	if parts := m.operandsOf(list, "CONCATENATION", 2); parts != nil && m.allAre(parts[1], others) {
		list = parts[0]
	}
	for _, name := range []string{"RESHAPE", "EXPAND_DIMS"} {
		if inputs := m.operandsOf(list, name, 2); inputs != nil && len(m.Tensors[inputs[0]].Shape) == 0 {
			return inputs[0]
		}
	}
	return schema.Absent
}

// explicitPads names the option that dilation gives a convolution: its padding before both axes, and then after them.
const explicitPads = "explicit_pads"

// dilation finds a convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, and makes it a dilated
// one, which windows can share. It needs constant padding, as a fixed length gives. A pass of the
// compiler does the same along an open time axis.
func (m matcher) dilation(merge *schema.Operator) {
	reshapes := []string{"RESHAPE", "EXPAND_DIMS", "SQUEEZE"}
	blocks, crops := m.ints(merge.Inputs[1]), m.ints(merge.Inputs[2])
	steps := [][]string{{"CONV_2D", "DEPTHWISE_CONV_2D"}, {"SPACE_TO_BATCH_ND"}}
	if len(blocks) == 1 { // The convolution has a height of 1, which is added and removed around it.
		steps = [][]string{reshapes, steps[0], reshapes, steps[1]}
	}
	chain := []*schema.Operator{merge}
	for _, names := range steps {
		op := m.private(chain[len(chain)-1].Inputs[0], names...)
		if op == nil || names[0] == "RESHAPE" && !m.changesOnlyHeight(op) {
			return
		}
		chain = append(chain, op)
	}
	conv, split := chain[len(chain)/2], chain[len(chain)-1]
	if m.operandsOf(split.Outputs[0], split.Name, 3) == nil || !slices.Equal(m.ints(split.Inputs[1]), blocks) || !takesEveryPlace(conv) ||
		!m.sameFormat(split.Inputs[0], conv.Inputs[0]) || !m.sameFormat(conv.Outputs[0], merge.Outputs[0]) {
		return
	}
	pads := m.ints(split.Inputs[2])
	if len(blocks) == 1 {
		blocks, pads, crops = slices.Insert(blocks, 0, 1), slices.Insert(pads, 0, 0, 0), slices.Insert(crops, 0, 0, 0)
	}
	if len(blocks) != 2 || len(pads) != 4 || len(crops) != 4 {
		return
	}
	// What is cropped comes from padding that only filled the last block.
	net := []int{pads[0] - crops[0], pads[2] - crops[2], pads[1] - crops[1], pads[3] - crops[3]}
	if slices.Min(slices.Concat(net, crops)) < 0 {
		return
	}
	options := schema.Options{Numbers: maps.Clone(conv.Options.Numbers), Lists: map[string][]int{explicitPads: net}}
	options.Numbers["dilation_h_factor"], options.Numbers["dilation_w_factor"] = float64(blocks[0]), float64(blocks[1])
	for _, op := range chain[1:] {
		m.dropped[op] = true
	}
	merge.Name, merge.Place, merge.Options = conv.Name, conv.Place, options
	merge.Inputs = slices.Concat(split.Inputs[:1], conv.Inputs[1:])
}

// changesOnlyHeight reports whether an operator's tensors are declared as [batch, steps, channels] and [batch, 1, steps, channels].
func (m matcher) changesOnlyHeight(op *schema.Operator) bool {
	flat, high := m.Tensors[op.Inputs[0]].Shape, m.Tensors[op.Outputs[0]].Shape
	if len(flat) > len(high) {
		flat, high = high, flat
	}
	return len(flat) == 3 && slices.Min(flat[1:]) > 0 && slices.Equal(high, []int{flat[0], 1, flat[1], flat[2]})
}

// takesEveryPlace reports whether a convolution has no padding, stride or dilation.
func takesEveryPlace(conv *schema.Operator) bool {
	const valid = 1
	isOther := func(name string) bool { return conv.Options.Numbers[name] != 1 }
	return conv.Options.Numbers["padding"] == valid && conv.Options.Lists[explicitPads] == nil &&
		!slices.ContainsFunc([]string{"stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"}, isOther)
}

func (m matcher) sameFormat(a, b int) bool {
	x, y := m.Tensors[a], m.Tensors[b]
	return x.Type == y.Type && slices.Equal(x.Scales, y.Scales) && slices.Equal(x.Zeros, y.Zeros)
}
