package onnx

import (
	"fmt"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/passes"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A target is the graph that an import builds.
type target struct {
	g        *pulse.Graph
	opts     Options
	opset    int64
	decoded  map[*format.Tensor]*pulse.Tensor // the attributes so far, which inlined functions share
	reading  map[*pulse.Wire]bool             // what readsSignal has found
	unrolled int
	fuser    quant.Fuser
	// multipliesBytes is set once a matrix product has quantised weights.
	multipliesBytes bool
	// mayDilate is set by either mark of tf2onnx's dilation with a free length: a Pad of sizes, or a crop
	// that is far at only some lengths. The first release refused both.
	mayDilate bool
	// tables holds what tableOf has found, in about so many bytes.
	tables     map[*pulse.Wire]*tabled
	tableBytes int64
}

// A scope holds the values of one graph, and sees those of the graphs around it.
type scope struct {
	*target
	outer   *scope
	values  map[string]*value
	weights map[string]*format.Tensor
}

// A value is a wire, a small tensor of formulas in T, or a sequence of wires.
type value struct {
	*pulse.Wire
	element
	formulas []formula
	items    []*pulse.Wire // of a sequence, which has no wire of its own
	stack    *pulse.Wire   // in place of items, if there is one for each time step
	open     *openList     // what precedes the items, within a loop along time
	oneStep  *value        // of a constant that repeats along time
	deferred deferred      // in place of all the above
	stored   *stored       // the bytes that a constant was dequantised from, if its reader can use them
}

// Build imports the model with each input as a source or, if its fact has a value and it is no state, as a constant.
func (f *onnxFile) Build(inputs map[string]pulse.Fact, opts Options) (_ *pulse.Graph, err error) {
	defer fault.Recover(&err)
	g := pulse.NewGraph()
	root := f.newScope(g, opts)
	for _, in := range f.model.Graph.Inputs {
		root.values[in.Name] = root.input(in.Name, inputs[in.Name], in.Type)
	}
	root.followSignal(f.LengthInputs())
	for i, out := range root.run(f.model.Graph) {
		name := f.model.Graph.Outputs[i].Name
		if out.Wire == nil {
			return nil, fault.New(fault.Unsupported, "output %q is a sequence, and must be a tensor", name)
		}
		g.Output(name, out.toPort(inputs[opts.Carry[name]].Type))
	}
	if root.multipliesBytes && g.Err() == nil {
		quant.UnroundRelativeScores(g)
	}
	g.Label("")
	if root.mayDilate && g.Err() == nil {
		return passes.RecoverDilation(g)
	}
	return g, g.Err()
}

func (f *onnxFile) newScope(g *pulse.Graph, opts Options) *scope {
	return &scope{target: &target{g: g, opts: opts, opset: f.model.Opset, decoded: map[*format.Tensor]*pulse.Tensor{}}, values: map[string]*value{}}
}

// run imports a graph in a scope within s, and returns its outputs.
func (s *scope) run(graph *format.Graph) (outputs []*value) {
	s = &scope{target: s.target, outer: s, values: map[string]*value{}, weights: map[string]*format.Tensor{}}
	for _, t := range graph.Initializers {
		s.weights[t.Name] = t
	}
	lastReader := sync.OnceValue(func() map[string]*format.Node { return lastReaders(graph) })
	for _, proto := range graph.Nodes {
		if s.g.Err() == nil {
			s.importNode(proto)
			s.forgetFolded(proto, lastReader)
		}
	}
	for _, out := range graph.Outputs {
		outputs = append(outputs, s.find(out.Name))
	}
	return outputs
}

func (s *scope) find(name string) *value {
	for at := s; at != nil; at = at.outer {
		if t := at.weights[name]; t != nil && at.values[name] == nil {
			x, err := decode(t)
			if err != nil {
				return &value{Wire: s.g.Fail(fault.Wrap(err, fault.Malformed, "tensor %q", name))}
			}
			at.values[name] = &value{Wire: s.g.Const(x), element: elementOf(t.Type)}
		}
		if v := at.values[name]; v != nil {
			return s.ordinary(v)
		}
	}
	return &value{Wire: s.g.Fail(fault.New(fault.Malformed, "nothing makes the value %q before it is used", name))}
}

func nameOf(n *format.Node) string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return n.Type + ":" + n.Outputs[0]
	}
	return n.Name
}

// stop ends the import of a node, whose error the graph then holds.
type stop struct{}

func (s *scope) importNode(proto *format.Node) {
	defer func() {
		if reason := recover(); reason != nil && reason != (stop{}) {
			s.g.Fail(fault.Wrap(fault.FromPanic(reason), fault.Internal, "node %q (%s)", nameOf(proto), proto.Type))
		}
	}()
	if s.importQuantised(proto) {
		return
	}
	n := &node{Node: proto, scope: s}
	for _, name := range proto.Inputs {
		n.values = append(n.values, nil)
		if name != "" {
			n.values[len(n.values)-1] = s.find(name)
		}
	}
	s.g.Label(nameOf(proto))
	n.check()
	results := n.withOneStep(n.inOwnTypes())
	for i, name := range proto.Outputs {
		if name != "" && i >= len(results) {
			n.fail(fault.Unsupported, "its output %d is not supported", i)
		} else if name != "" {
			s.values[name] = results[i]
		}
	}
}

// A node is an ONNX node that is being imported. Its methods end the import of it if they fail.
type node struct {
	*format.Node
	*scope
	values []*value // its inputs; nil where one is left out
}

// imported returns the node's results, of which it knows only the wires' types.
func (n *node) imported() []*value {
	results := n.onSequences()
	if results == nil {
		results = n.onFormulas()
	}
	if results == nil {
		results = n.onWires()
	}
	return results
}

func (n *node) onWires() (results []*value) {
	for _, w := range operatorFor(n.Node)(n) {
		results = append(results, &value{Wire: w})
	}
	n.check()
	return results
}

func (n *node) fail(code fault.Code, text string, args ...any) {
	n.g.Fail(fault.New(code, "node %q (%s): %s", nameOf(n.Node), n.Type, fmt.Sprintf(text, args...)))
	panic(stop{})
}

func (n *node) check() {
	if n.g.Err() != nil {
		panic(stop{})
	}
}

func (n *node) add(op pulse.Op, in ...*pulse.Wire) *pulse.Wire {
	defer n.check()
	return n.g.Add(op, n.promoted(in)...)
}

func (n *node) apply(function string, in ...*pulse.Wire) *pulse.Wire {
	return n.add(tensor.Elementwise(function), in...)
}

func (n *node) has(i int) bool { return i < len(n.values) && n.values[i] != nil }

func (n *node) in(i int) *pulse.Wire {
	if !n.has(i) {
		n.fail(fault.Malformed, "its input %d is missing", i)
	} else if n.values[i].Wire == nil {
		n.fail(fault.Unsupported, "its input %d is a sequence, and must be a tensor", i)
	}
	return n.values[i].Wire
}

func (n *node) all() []*pulse.Wire {
	inputs := []*pulse.Wire{n.in(0)}
	for i := 1; i < len(n.values); i++ {
		inputs = append(inputs, n.in(i))
	}
	return inputs
}

func (n *node) rank(i int) int { return len(n.in(i).Shape) }

// axis counts an axis from the front.
func (n *node) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		n.fail(fault.BadShape, "there is no axis %d among %d", axis, rank)
	}
	return (axis + rank) % rank
}

func (n *node) attribute(name string) *format.Attribute {
	if a := n.Attributes[name]; a != nil {
		return a
	}
	return &format.Attribute{}
}

func first[T any](list []T, otherwise T) T {
	if len(list) == 0 {
		return otherwise
	}
	return list[0]
}

// clamp keeps a number within an int of any platform, and beyond every limit if it was.
func clamp(value int64) int { return int(min(max(value, -tensor.End), tensor.End)) }

func (n *node) ints(name string) (list []int) {
	for _, value := range n.attribute(name).Ints {
		list = append(list, clamp(value))
	}
	return list
}

func (n *node) int(name string, otherwise int) int { return first(n.ints(name), otherwise) }
func (n *node) flag(name string) bool              { return n.int(name, 0) != 0 }
func (n *node) text(name, otherwise string) string {
	return first(n.attribute(name).Strings, otherwise)
}

// listOr returns an attribute that has count values, or count times a default.
func (n *node) listOr(name string, count, otherwise int) []int {
	if list := n.ints(name); list != nil {
		return listing(n, list, count)
	}
	return slices.Repeat([]int{otherwise}, count)
}

func (n *node) float(name string, otherwise float32) float32 {
	return first(n.attribute(name).Floats, otherwise)
}

// constant returns an input that must be known at load.
func (n *node) constant(i int) *pulse.Tensor {
	if n.in(i).Value == nil {
		n.fail(fault.NotConstant, "its input %d must be known at load, and depends on %s", i, importer.WhyUnknown(n.in(i), n.opts))
	}
	return n.in(i).Value
}

// sizes returns a list of integers that is input i, or in older opsets an attribute. They may depend on T.
func (n *node) sizes(i int, attribute string) (list []pulse.Dim) {
	if !n.has(i) {
		for _, value := range n.ints(attribute) {
			list = append(list, sym.Const(value))
		}
		return list
	}
	if formulas := n.values[i].formulas; formulas != nil {
		for _, r := range formulas {
			list = append(list, r.Truncated())
		}
		return list
	}
	x := n.constant(i)
	if x.Len() > limit.Nodes {
		n.fail(fault.TensorTooLarge, "its input %d has %d values", i, x.Len())
	}
	for _, value := range realsOf(x) {
		list = append(list, sym.Const(int(min(max(value, -tensor.End), tensor.End))))
	}
	return list
}

// numbers is sizes for a list that must not depend on T.
func (n *node) numbers(i int, attribute string) (list []int) {
	for _, d := range n.sizes(i, attribute) {
		list = append(list, n.fixed(d))
	}
	return list
}

func (n *node) fixed(d pulse.Dim) int {
	value, fixed := d.Int()
	if !fixed {
		n.fail(fault.NotConstant, "a size or axis that must be fixed is %v", d)
	}
	return value
}

// like returns a scalar of the same type as w.
func (n *node) like(w *pulse.Wire, value float32) *pulse.Wire {
	return n.cast(n.g.Scalar(value), w.Type)
}

func (n *node) integer(value int) *pulse.Wire { return n.g.Const(pulse.Ints([]int64{int64(value)})) }

func (n *node) cast(w *pulse.Wire, to pulse.DType) *pulse.Wire { return importer.Cast(n.add, w, to) }

func (n *node) reshape(w *pulse.Wire, shape ...pulse.Dim) *pulse.Wire {
	return importer.Reshape(n.add, w, shape)
}

func (n *node) transpose(w *pulse.Wire, order ...int) *pulse.Wire {
	if slices.Equal(order, upTo(len(w.Shape))) {
		return w
	}
	return n.add(tensor.Transpose(order...), w)
}

// part returns size places along an axis.
func (n *node) part(w *pulse.Wire, axis, start, size int) *pulse.Wire {
	return n.add(tensor.Slice(axis, start, start+size, 1), w)
}

// pick returns one place along an axis, without that axis.
func (n *node) pick(w *pulse.Wire, axis, place int) *pulse.Wire {
	return n.add(tensor.Gather(axis), w, n.integer(place))
}

func (n *node) zeros(shape ...pulse.Dim) *pulse.Wire {
	return n.add(tensor.Expand(shape...), n.g.Scalar(0))
}

var zero, one = sym.Const(0), sym.Const(1)

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func volume(shape []pulse.Dim) pulse.Dim {
	product := one
	for _, d := range shape {
		product = product.Mul(d)
	}
	return product
}
