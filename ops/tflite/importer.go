package tflite

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/passes"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

// A target is the graph that an import builds.
type target struct {
	*tfliteFile
	g      *pulse.Graph
	opts   Options
	shapes importer.ShapeArithmetic
	// state holds what each variable is by now.
	state map[string]*pulse.Wire
	// These hold what has been made of the file's tensors and subgraphs, for each step of a loop to share.
	constants, dequantised map[*schema.Tensor]*value
	assigns                map[*schema.Subgraph]func(variable string) bool
	transposed             map[transposition]*pulse.Wire
	tables                 map[tableKey]pulse.Op
	// countsOf holds what each dequantised wire was before.
	countsOf map[*pulse.Wire]counted
	// imported and allocated count the operators and the bytes of constants so far.
	imported  int
	allocated int64
	// resized is set if an input has another size than the file declares, so that its other shapes may not hold.
	resized bool
}

// A value is a wire, a pair of them that is complex, or the handle of a variable.
type value struct {
	*pulse.Wire
	imaginary *pulse.Wire
	variable  string
	// packed is set if the wire is a dequantised constant. It is the tensor of the counts.
	packed *schema.Tensor
}

// A scope holds the values of one call of a subgraph.
type scope struct {
	*target
	*schema.Subgraph
	// prefix starts the labels of its nodes.
	prefix string
	depth  int
	values map[int]*value
}

func (f *tfliteFile) newTarget(opts Options) *target {
	return &target{
		tfliteFile: f, g: pulse.NewGraph(), opts: opts, shapes: importer.ShapeArithmetic{}, countsOf: map[*pulse.Wire]counted{},
		state: map[string]*pulse.Wire{}, constants: map[*schema.Tensor]*value{}, dequantised: map[*schema.Tensor]*value{},
		assigns: map[*schema.Subgraph]func(string) bool{}, transposed: map[transposition]*pulse.Wire{}, tables: map[tableKey]pulse.Op{},
	}
}

// stop ends an import, whose error the graph then holds.
type stop struct{}

// finish, when deferred, gives the import's error.
func (t *target) finish(err *error) {
	if reason := recover(); reason != nil && reason != (stop{}) {
		t.g.Fail(fault.Wrap(fault.FromPanic(reason), fault.Internal, "node %q", t.g.Label("")))
	}
	t.g.Label("")
	*err = t.g.Err()
}

func (t *target) check() {
	if t.g.Err() != nil {
		panic(stop{})
	}
}

func (t *target) refuse(err error) {
	t.g.Fail(err)
	panic(stop{})
}

// Build imports one call of the model.
func (f *tfliteFile) Build(inputs map[string]pulse.Fact, opts Options) (g *pulse.Graph, err error) {
	t := f.newTarget(opts)
	defer t.finish(&err)
	var arguments []*value
	for _, port := range f.inputs {
		t.g.Label(port.Name)
		w := t.input(port, inputs[port.Name])
		arguments, t.resized = append(arguments, &value{Wire: w}), t.resized || isResized(port, w)
	}
	for name, initial := range f.settings {
		t.state[name] = t.g.Const(initial)
	}
	var carried []string
	for _, name := range slices.Sorted(maps.Keys(f.variables)) {
		if fact, isInput := inputs[name]; isInput {
			t.state[name], carried = t.g.Source(name, fact), append(carried, name)
		} else {
			t.state[name] = t.g.Const(f.variables[name])
		}
	}
	t.check()
	for i, result := range t.call(f.model.Subgraphs[0], "", 0, arguments) {
		port := f.outputs[i]
		t.g.Label(port.Name)
		t.g.Output(port.Name, t.output(port, result.Wire))
	}
	for _, name := range carried {
		t.g.Output(name, t.state[name])
	}
	t.check()
	return passes.RecoverDilation(t.g)
}

// call imports a subgraph on these arguments, and returns its results.
func (t *target) call(subgraph *schema.Subgraph, prefix string, depth int, arguments []*value) (results []*value) {
	s := &scope{t, subgraph, prefix, depth, map[int]*value{}}
	for i, place := range subgraph.Inputs {
		s.values[place] = arguments[i]
	}
	for _, op := range subgraph.Operators {
		s.importNode(op)
	}
	for _, place := range subgraph.Outputs {
		results = append(results, s.find(place))
	}
	return results
}

// find returns the value of one of the subgraph's tensors.
func (s *scope) find(place int) *value {
	x := s.Tensors[place]
	switch {
	case s.values[place] != nil:
		return s.values[place]
	case x.Variable && s.state[s.nameOfState(place)] != nil:
		return &value{Wire: s.state[s.nameOfState(place)]}
	case x.Buffer == nil && x.Obstacle == "" && x.Sparsity == nil && !slices.Contains(x.Shape, 0):
		s.refuse(fault.New(fault.Malformed, "nothing makes the tensor %q before it is used", x.Name))
	}
	return s.constantOf(x)
}

func (t *target) constantOf(x *schema.Tensor) *value {
	if t.constants[x] == nil {
		decoded, err := t.decode(x)
		if err != nil {
			t.refuse(fault.Wrap(err, fault.Malformed, "tensor %q", x.Name))
		}
		t.constants[x] = &value{Wire: t.g.Const(decoded)}
	}
	return t.constants[x]
}

func (s *scope) importNode(op *schema.Operator) {
	n := &node{scope: s, op: op, label: s.prefix + labelOf(op), values: make([]*value, len(op.Inputs))}
	s.g.Label(n.label)
	n.spend(1 + len(op.Inputs)/16)
	for i, place := range op.Inputs {
		if place != schema.Absent {
			n.values[i] = s.find(place)
		}
	}
	results := n.results()
	s.check()
	if len(results) < len(op.Outputs) {
		n.fail(fault.Malformed, "it has %d outputs, and gives %d", len(op.Outputs), len(results))
	}
	for i, place := range op.Outputs {
		s.values[place] = n.asDeclared(results[i], s.Tensors[place])
		n.checkSize(results[i].Wire, s.Tensors[place])
	}
}

// spend counts operators toward the limit, since a small file can describe a long loop.
func (n *node) spend(operators int) {
	n.imported += operators
	if n.imported > limit.Nodes {
		n.fail(fault.ModelTooLarge, "with its loops written out, the model is past the limit of %d operators", limit.Nodes)
	}
}

// labelOf names an operator by its place, since tensors' names may be very long, or stripped.
func labelOf(op *schema.Operator) string { return fmt.Sprintf("%s#%d", op.Name, op.Place) }

// results converts the node, by the table that suits its inputs.
func (n *node) results() (results []*value) {
	if convert := onValues[n.op.Name]; convert != nil {
		return convert(n)
	}
	if slices.ContainsFunc(n.values, func(v *value) bool { return v != nil && v.imaginary != nil }) {
		return n.onComplex()
	}
	for _, w := range n.wires() {
		results = append(results, &value{Wire: w})
	}
	return results
}

func (n *node) wires() []*pulse.Wire {
	quantised := n.has(0) && isQuantised(n.tensor(0))
	if convert := fixedPoint[n.op.Name]; quantised && convert != nil {
		if results := convert(n); results != nil {
			return results
		}
	}
	if convert := anyType[n.op.Name]; convert != nil {
		return convert(n)
	} else if quantised {
		n.fail(fault.Unsupported, "it is not supported on quantised %v; leave it in float32 when converting", n.tensor(0).Type)
	}
	// Narrow integers with no scale are plain numbers.
	for i, v := range n.values {
		if v != nil && v.Wire != nil && v.Type.Narrow() && !isQuantised(n.tensor(i)) {
			n.values[i] = &value{Wire: n.add(tensor.Cast(pulse.Int32), v.Wire)}
		}
	}
	return onNumbers[n.op.Name](n)
}

// asDeclared gives integers the width of their tensor, and refuses any other difference in type.
func (n *node) asDeclared(v *value, x *schema.Tensor) *value {
	want := wireTypes[x.Type]
	switch {
	case v.Wire == nil && x.Type == schema.Resource:
	case v.imaginary != nil && x.Type == schema.Complex64:
	case v.Wire == nil || v.imaginary != nil:
		n.fail(fault.Malformed, "its output %q cannot be %v", x.Name, x.Type)
	case want == 0:
		n.fail(fault.Unsupported, "its output %q is %v, which is not supported there", x.Name, x.Type)
	case v.Type == want:
	case (v.Type == pulse.Int32 || v.Type == pulse.Int64) && want != pulse.Float32 && want != pulse.Float64 && !isQuantised(x):
		return &value{Wire: n.cast(v.Wire, want)}
	default:
		n.fail(fault.BadType, "it gives %v, and its output %q is %v", v.Type, x.Name, x.Type)
	}
	return v
}

// checkSize refuses a large result that the file declares as far smaller. One damaged number can do
// that, and planning it would take gigabytes. Lesser differences pass, since LiteRT ignores these shapes.
func (n *node) checkSize(w *pulse.Wire, x *schema.Tensor) {
	const large, mostGrowth = 1 << 18, 16
	if n.resized || w == nil {
		return
	}
	if len(w.Shape) != len(x.Shape) {
		n.checkUndeclaredSize(w)
		return
	}
	elements, growth := 1.0, 1.0
	for axis, d := range w.Shape {
		size := float64(max(d.At(1), 1))
		elements *= size
		if x.Shape[axis] > 0 {
			growth *= size / float64(x.Shape[axis])
		}
	}
	if elements > large && growth > mostGrowth {
		n.fail(fault.Malformed, "it gives %v where the file declares %v, so the file is damaged; download or convert the model again", w.Fact, x.Shape)
	}
}

// checkUndeclaredSize judges a result by the operator's inputs, where the file's shape says nothing.
func (n *node) checkUndeclaredSize(w *pulse.Wire) {
	const large, mostGrowth = 1 << 22, 512
	elementsOf := func(w *pulse.Wire) float64 {
		elements := 1.0
		for _, d := range w.Shape {
			elements *= float64(max(d.At(1), 1))
		}
		return elements
	}
	read := 0.0
	for _, v := range n.values {
		if v != nil && v.Wire != nil {
			read += elementsOf(v.Wire)
		}
	}
	if elementsOf(w) > max(large, mostGrowth*read) {
		n.fail(fault.Malformed, "it gives %v from %g values, and the file declares no such shape, so it is damaged; download or convert the model again", w.Fact, read)
	}
}
