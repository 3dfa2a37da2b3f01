package importer

import (
	"cmp"
	"maps"

	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// buildCall builds one of many calls, so the model's variables are among its sources and outputs.
func (f *File) buildCall(facts map[string]pulse.Fact, opts Options) (*pulse.Graph, error) {
	for name, initial := range f.variables() {
		facts[name] = initial.Fact()
	}
	return f.format.Build(facts, opts)
}

// Scan calls the Body of these options once for each row of the frames, and returns the outputs that are
// not state. The state starts anew every resetEvery calls, unless that is 0.
func Scan(f *File, body *pulse.Graph, opts Options, resetEvery int, frames ...*pulse.Wire) (outputs []pulse.Terminal) {
	opts = Resolve(f, opts)
	for name := range f.variables() {
		opts.Carry[name] = name
	}
	maps.Copy(opts.Set, f.variables())
	g, inputs := frames[0].Graph(), frames
	for _, source := range body.Sources() {
		if IsState(opts, source.Name) {
			inputs = append(inputs, f.initialState(g, source, opts))
		}
	}
	results := g.AddAll(submodel.Scan(body, submodel.Carry{Pairs: opts.Carry, ResetEvery: resetEvery}), inputs...)
	for _, out := range body.Outputs() {
		if _, carried := opts.Carry[out.Name]; !carried && len(outputs) < len(results) {
			outputs = append(outputs, pulse.Terminal{Name: out.Name, Wire: results[len(outputs)]})
		}
	}
	return outputs
}

func (f *File) initialState(g *pulse.Graph, state *pulse.Wire, opts Options) *pulse.Wire {
	value := g.Const(cmp.Or(opts.Set[state.Name], pulse.NewTensor(pulse.Float32)))
	for _, port := range f.Inputs() {
		if port.Name == state.Name && port.Stored != 0 {
			if opts.Set[port.Name] != nil {
				value = value.Then(tensor.Cast(opts.typeOf(port)))
			}
			value = ToStored(port, value)
		}
	}
	value = value.Then(tensor.Cast(state.Type))
	if value.Value != nil && value.Value.Len() == 1 {
		return value.Then(tensor.Reshape()).Then(tensor.Expand(state.Shape...))
	}
	return value.Then(tensor.Reshape(state.Shape...))
}
