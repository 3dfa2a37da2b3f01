package tflite

import (
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// subgraphOptions lists the options that name a subgraph.
var subgraphOptions = []string{
	"cond_subgraph_index", "body_subgraph_index", "then_subgraph_index", "else_subgraph_index", "decomposition_subgraph_index", "init_subgraph_index",
}

// reached returns a subgraph and all that it calls, other than by the option that is skipped.
func reached(model *schema.Model, from *schema.Subgraph, skipped string) []*schema.Subgraph {
	all, seen := []*schema.Subgraph{from}, map[*schema.Subgraph]bool{from: true}
	for i := 0; i < len(all); i++ {
		for _, op := range all[i].Operators {
			for _, option := range subgraphOptions {
				place, calls := op.Options.Numbers[option]
				if calls && option != skipped && place >= 0 && int(place) < len(model.Subgraphs) && !seen[model.Subgraphs[int(place)]] {
					all, seen[model.Subgraphs[int(place)]] = append(all, model.Subgraphs[int(place)]), true
				}
			}
		}
	}
	return all
}

// subgraph returns the one that an option names.
func (n *node) subgraph(option string) *schema.Subgraph {
	if place := n.int(option); place < 1 || place >= len(n.model.Subgraphs) {
		n.fail(fault.Malformed, "it calls subgraph %d of %d", place, len(n.model.Subgraphs))
	}
	return n.model.Subgraphs[n.int(option)]
}

// arguments returns the inputs from one on.
func (n *node) arguments(from int) (values []*value) {
	for i := from; i < len(n.values); i++ {
		values = append(values, n.value(i))
	}
	return values
}

func (n *node) callSubgraph(option string, arguments []*value) []*value {
	subgraph := n.subgraph(option)
	if n.depth == limit.Nesting {
		n.fail(fault.ModelTooLarge, "its subgraphs are nested more than %d deep", limit.Nesting)
	}
	n.spend(1 + len(listing(n, arguments, len(subgraph.Inputs)))/16)
	defer n.g.Label(n.label)
	return n.call(subgraph, n.label+"/"+option[:4]+"/", n.depth+1, arguments)
}

// wiresOf returns values that must be real tensors, followed by the variables of these names.
func (n *node) wiresOf(values []*value, variables []string) (wires []*pulse.Wire) {
	for _, v := range values {
		if v.Wire == nil || v.imaginary != nil {
			n.fail(fault.Unsupported, "it passes on a complex number, or a handle that changes")
		}
		wires = append(wires, v.Wire)
	}
	for _, name := range variables {
		wires = append(wires, n.state[name])
	}
	return wires
}

// valuesOf undoes wiresOf.
func (n *node) valuesOf(wires []*pulse.Wire, variables []string) (values []*value) {
	count := len(wires) - len(variables)
	for _, w := range wires[:count] {
		values = append(values, &value{Wire: w})
	}
	for i, name := range variables {
		n.state[name] = wires[count+i]
	}
	return values
}

func importIf(n *node) []*value {
	arguments, variables := n.arguments(1), n.changedBy("then_subgraph_index", "else_subgraph_index")
	before := n.state
	branch := func(option string) func() []*pulse.Wire {
		return func() []*pulse.Wire {
			n.state = maps.Clone(before)
			return n.wiresOf(n.callSubgraph(option, arguments), variables)
		}
	}
	results, err := flow.If(n.condition(), branch("then_subgraph_index"), branch("else_subgraph_index"))
	n.must(err)
	n.state = before
	return n.valuesOf(results, variables)
}

// condition returns that of an IF. One on the signal's length takes the branch for long signals.
func (n *node) condition() *pulse.Wire {
	sizes, known := n.shapes.Sizes(n.in(0))
	if !known {
		return n.in(0)
	}
	taken, settles := sym.Limit(listing(n, sizes, 1)[0])
	if !settles {
		n.fail(fault.NotConstant, "its condition keeps changing with the signal's length")
	}
	n.requireEqual(sizes[0], sym.Const(taken), "a signal that takes the same branch as a long one")
	return n.cast(n.integer(int(taken)), pulse.Bool)
}

func importWhile(n *node) []*value {
	initial, body := n.arguments(0), n.subgraph("body_subgraph_index")
	variables := n.changedBy("body_subgraph_index")
	// What the body passes on unchanged is no part of the loop, and so stays a constant or a size.
	var changing []int
	for i, place := range listing(n, body.Outputs, len(initial)) {
		if place != listing(n, body.Inputs, len(initial))[i] {
			changing = append(changing, i)
		}
	}
	formats := n.carriedCounts(body, n.subgraph("cond_subgraph_index"))
	pack := func(all []*value) []*pulse.Wire {
		var values []*value
		for _, i := range changing {
			values = append(values, all[i])
		}
		wires := n.wiresOf(values, variables)
		for at, i := range changing {
			if format, quantised := formats[i]; quantised {
				wires[at] = n.quantize(wires[at], format)
			}
		}
		return wires
	}
	unpack := func(wires []*pulse.Wire) []*value {
		all := slices.Clone(initial)
		for i, v := range n.valuesOf(wires, variables) {
			if format, quantised := formats[changing[i]]; quantised {
				v.Wire = n.dequantize(v.Wire, format)
			}
			all[changing[i]] = v
		}
		return all
	}
	goesOn := func(all []*value) *pulse.Wire {
		return n.wiresOf(listing(n, n.callSubgraph("cond_subgraph_index", all), 1), nil)[0]
	}
	loop := flow.Loop{Initial: pack(initial), Most: sym.Unknown(), Starts: goesOn(initial)}
	loop.Step = func(wires []*pulse.Wire) flow.Step {
		next := n.callSubgraph("body_subgraph_index", unpack(wires))
		return flow.Step{Next: pack(next), GoesOn: goesOn(next)}
	}
	final, _, err := loop.Build(n.g)
	n.must(err)
	return unpack(final)
}

// carriedCounts returns the formats of the loop's variables that are floats only between steps. The
// quantiser leaves them so, and each step would round a whole list anew.
func (n *node) carriedCounts(body, condition *schema.Subgraph) map[int]quant.Format {
	given, taken := map[int]*schema.Tensor{}, map[int][]*schema.Operator{}
	for _, op := range body.Operators {
		if source := first(op.Inputs, schema.Absent); op.Name == "DEQUANTIZE" && source != schema.Absent && isQuantised(body.Tensors[source]) {
			given[first(op.Outputs, schema.Absent)] = body.Tensors[source]
		}
		for _, place := range op.Inputs {
			taken[place] = append(taken[place], op)
		}
	}
	tested := map[int]bool{}
	for _, op := range condition.Operators {
		for _, place := range op.Inputs {
			tested[place] = true
		}
	}
	formats := map[int]quant.Format{}
	for i, place := range body.Inputs {
		counts := given[body.Outputs[i]]
		if counts == nil || len(counts.Scales) > 1 || tested[listing(n, condition.Inputs, len(body.Inputs))[i]] || slices.Contains(body.Outputs, place) {
			continue
		}
		format := n.formatOf(counts)
		needsFloats := func(op *schema.Operator) bool {
			return op.Name != "QUANTIZE" || len(op.Outputs) != 1 || n.formatOf(body.Tensors[op.Outputs[0]]) != format
		}
		if !slices.ContainsFunc(taken[place], needsFloats) {
			formats[i] = format
		}
	}
	return formats
}
