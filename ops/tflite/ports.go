package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

// Inputs returns the model's inputs.
func (f *tfliteFile) Inputs() []importer.Port { return copied(f.inputs) }

// Outputs returns the model's outputs.
func (f *tfliteFile) Outputs() []importer.Port { return copied(f.outputs) }

func copied(ports []importer.Port) []importer.Port {
	ports = slices.Clone(ports)
	for i, port := range ports {
		ports[i].Shape, ports[i].AxisNames = slices.Clone(port.Shape), slices.Clone(port.AxisNames)
	}
	return ports
}

// maxPorts bounds a model's inputs, and its outputs.
const maxPorts = 4096

func (c *contents) ports(places []int, aliases map[int]string, side string) (all []importer.Port, err error) {
	if len(places) == 0 {
		return nil, fault.New(fault.Malformed, "the model has no %s", side)
	} else if len(places) > maxPorts {
		return nil, fault.New(fault.ModelTooLarge, "the model has %d %ss, past the limit of %d", len(places), side, maxPorts)
	}
	taken := map[string]bool{}
	for i, place := range places {
		port, err := portOf(c.model.Subgraphs[0].Tensors[place])
		if err != nil {
			return nil, fault.Wrap(err, fault.Malformed, "%s %q", side, c.names[place])
		}
		port.Name = c.names[place]
		if taken[port.Name] { // A model may give one tensor twice.
			port.Name = fmt.Sprintf("%s_%d", port.Name, i)
		} else {
			port = importer.Aliased(port, aliases[place])
		}
		all, taken[port.Name] = append(all, port), true
	}
	return all, nil
}

func portOf(x *schema.Tensor) (importer.Port, error) {
	port := importer.Port{Type: wireTypes[x.Type], Shape: []pulse.Dim{}, AxisNames: make([]string, len(x.Shape))}
	switch {
	case port.Type == 0 || port.Type == pulse.Float64:
		return port, fault.New(fault.Unsupported, "it is %v; a port must hold float32, integers or bools", x.Type)
	case len(x.Shape) > limit.Rank:
		return port, fault.New(fault.TensorTooLarge, "it has %d axes, past the limit of %d", len(x.Shape), limit.Rank)
	case isQuantised(x) && x.Scales[0] != 0:
		format, err := formatOf(x)
		if err != nil {
			return port, err
		}
		port.Type, port.Stored, port.Scale, port.Zero = pulse.Float32, format.Type, format.Scale, format.Zero
	case port.Type.Narrow():
		port.Type, port.Stored = pulse.Int32, port.Type
	}
	for axis, size := range x.Shape {
		if size < 1 && axis == 0 && len(x.Shape) > 1 {
			port.AxisNames[axis] = "batch"
		}
		if size < 1 {
			size = pulse.Unknown
		}
		port.Shape = append(port.Shape, pulse.Size(min(size, limit.Elements+1)))
	}
	return port, nil
}

// input adds one of the model's inputs to the graph, and returns it in the file's own type.
func (t *target) input(port importer.Port, fact pulse.Fact) *pulse.Wire {
	w := t.source(port, fact)
	// A flat input may be given with more axes, so that windows have one to slide along.
	if shape, fixed := fact.Static(); fixed && len(shape) > len(port.Shape) && len(port.Shape) > 0 && opkit.Elements(shape) == importer.FrameSize(port) {
		return w.Then(tensor.Reshape(importer.OpenAsOne(port.Shape)...))
	}
	return w
}

// isResized reports whether an input differs from its port in a size that the file fixes.
func isResized(port importer.Port, w *pulse.Wire) bool {
	return !slices.EqualFunc(port.Shape, w.Shape, func(declared, given pulse.Dim) bool { return !declared.Known() || declared == given })
}

func (t *target) source(port importer.Port, fact pulse.Fact) *pulse.Wire {
	switch {
	case importer.IsState(t.opts, port.Name):
		// State passes no port, so it stays narrow.
		return t.g.Source(port.Name, pulse.Fact{Type: cmp.Or(port.Stored, fact.Type), Shape: fact.Shape})
	case fact.Value != nil:
		return importer.ToStored(port, t.g.Const(fact.Value)).Then(tensor.Expand(fact.Shape...))
	}
	return importer.ToStored(port, t.g.Source(port.Name, fact))
}

// output returns one of the model's outputs as its port gives it, or as the input that it is carried into takes it.
func (t *target) output(port importer.Port, w *pulse.Wire) *pulse.Wire {
	state := slices.IndexFunc(t.inputs, func(in importer.Port) bool { return in.Name == t.opts.Carry[port.Name] })
	switch {
	case state >= 0 && port.Stored != 0 && importer.FormatOf(t.inputs[state]) == importer.FormatOf(port):
		return w
	case port.Quantised() && (state >= 0 || !t.opts.Counts):
		w = w.Then(quant.Dequantize(importer.FormatOf(port)))
	case port.Stored != 0:
		w = w.Then(tensor.Cast(pulse.Int32))
	}
	if state >= 0 {
		return importer.ToStored(t.inputs[state], w)
	}
	return w
}

// acrossLoop is the distance from one variable of a loop to another, which is longer than that to itself.
const acrossLoop = 32

// Distances returns the outputs that are computed from an input, with the fewest operators that lead to each.
func (f *tfliteFile) Distances(input string) map[string]int {
	main, reached := f.model.Subgraphs[0], map[int]int{}
	for i, port := range f.inputs {
		if port.Name == input {
			reached[main.Inputs[i]] = 0
		}
	}
	for _, op := range main.Operators {
		var read []int
		for _, place := range op.Inputs {
			if distance, found := reached[place]; found {
				read = append(read, distance)
			}
		}
		if read == nil {
			continue
		}
		nearest := slices.Min(read)
		for i, place := range op.Outputs {
			reached[place] = nearest + 1
			if op.Name == "WHILE" && i < len(op.Inputs) {
				reached[place] = nearest + acrossLoop
				if before, found := reached[op.Inputs[i]]; found {
					reached[place] = min(before+1, nearest+acrossLoop)
				}
			}
		}
	}
	distances := map[string]int{}
	for i, port := range f.outputs {
		if distance, found := reached[main.Outputs[i]]; found {
			distances[port.Name] = distance
		}
	}
	return distances
}
