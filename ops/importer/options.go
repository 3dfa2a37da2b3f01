package importer

import (
	"maps"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// Options say how a model meets a signal. With none, it is a sequence model whose inputs each have
// one symbolic axis that is not a batch. A TFLite file with no such axis takes one frame in each row.
type Options struct {
	// Axes names the time axis of inputs.
	Axes map[string]int
	// Set fixes inputs. One value fills the input's declared shape. For state, it is the initial value.
	Set map[string]*pulse.Tensor
	// Shapes overrides the declared shapes of inputs, but for their time axes. It is needed for a
	// symbolic size that is no batch, unless a value or the model settles that. An input that is set
	// to one value may have the size pulse.Time.
	Shapes map[string][]int
	// Lengths gives the time axes of a sequence model's inputs other lengths than T, for a graph that
	// is to be inlined after ops that change the length.
	Lengths map[string]pulse.Dim
	// Carry makes it a step model: it maps each output that is state to the input that it returns to.
	Carry map[string]string
	// Window makes it a window model, run on so many steps of the first input at a time, every Hop steps.
	// Hop defaults to the window. The window of a TFLite file defaults to the size of its time axis.
	Window, Hop int
	// Counts makes quantised ports take and give the file's own integers, as Int32. Otherwise they
	// take and give the floats that those stand for.
	Counts bool

	stacked bool
}

// Stacked returns options under which each row of the inputs is one whole call of the model, whatever its axes.
func Stacked(o Options) Options {
	o.stacked = true
	return o
}

// IsStacked reports whether the options come from Stacked.
func IsStacked(o Options) bool { return o.stacked }

// IsState reports whether an output is carried into this input.
func IsState(o Options, input string) bool {
	return slices.Contains(slices.Collect(maps.Values(o.Carry)), input)
}

func (o Options) isSignal(input string) bool { return o.Set[input] == nil && !IsState(o, input) }

// typeOf returns the type in which a port is taken.
func (o Options) typeOf(port Port) pulse.DType {
	if o.Counts && port.Quantised() {
		return pulse.Int32
	}
	return port.Type
}

// Resolve returns the options with each port's own name in place of its alias.
func Resolve(f *File, opts Options) Options {
	inputs := f.Inputs()
	opts.Axes, opts.Set = ByOwnNames(inputs, opts.Axes), ByOwnNames(inputs, opts.Set)
	opts.Shapes, opts.Lengths = ByOwnNames(inputs, opts.Shapes), ByOwnNames(inputs, opts.Lengths)
	opts.Carry = ByOwnNames(f.Outputs(), opts.Carry)
	for output, input := range opts.Carry {
		opts.Carry[output] = OwnName(inputs, input)
	}
	return opts
}

// OwnName returns the name of the port that has this alias, and any other name as it is.
func OwnName(ports []Port, name string) string {
	aliased := slices.IndexFunc(ports, func(port Port) bool { return port.alias == name })
	if name == "" || aliased < 0 || slices.ContainsFunc(ports, func(port Port) bool { return port.Name == name }) {
		return name
	}
	return ports[aliased].Name
}

// ByOwnNames copies a map, with OwnName applied to its keys.
func ByOwnNames[V any](ports []Port, values map[string]V) map[string]V {
	renamed := map[string]V{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		renamed[OwnName(ports, name)] = values[name]
	}
	return renamed
}
