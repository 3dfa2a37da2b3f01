package importer

import (
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

var (
	batchName = regexp.MustCompile(`(?i)^(b|n|bs)$|batch`)
	// Exporters make these names up, so they say nothing of an axis.
	madeUpName = regexp.MustCompile(`^(\??|None|unk__\d+|[su]\d+|.*_dynamic_axes_\d+|.*_dim_?\d+|DynamicDimension\.\d+)$`)
)

// shapes holds a shape for each input, in which a symbolic size is not Known.
type shapes map[string][]pulse.Dim

// An inputAxis is one axis of one input.
type inputAxis struct {
	input string
	axis  int
}

// withSize returns a copy in which the axes have a size.
func (s shapes) withSize(axes []inputAxis, size int) shapes {
	changed := maps.Clone(s)
	for _, at := range axes {
		changed[at.input] = slices.Clone(changed[at.input])
		changed[at.input][at.axis] = sym.Const(size)
	}
	return changed
}

// statedShapes returns what the file, opts.Shapes and the values of opts.Set say of the inputs' shapes.
func (f *File) statedShapes(opts Options) (shapes, error) {
	stated := shapes{}
	for _, in := range f.Inputs() {
		shape, value := in.Shape, opts.Set[in.Name]
		if sizes, given := opts.Shapes[in.Name]; given {
			shape = append([]pulse.Dim{}, pulse.Sizes(sizes...)...)
		}
		switch {
		case in.Type == 0:
			return nil, fault.New(fault.Unsupported, "input %q is not a tensor of float32, int64, int32 or bool", in.Name)
		case value == nil && shape == nil:
			return nil, fault.New(fault.NeedsAxis, "input %q has no declared shape; export the model with one, or give it with --shape %[1]s=SIZES", in.Name)
		case value == nil:
		case in.Type != pulse.Float32 && slices.ContainsFunc(value.Floats, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) }):
			return nil, fault.New(fault.InputShape, "input %q is %v, and its value has a fraction; give whole numbers", in.Name, in.Type)
		case shape == nil || value.Len() != 1 && (len(value.Shape) != 1 || len(shape) <= 1):
			fitted, fits := fitShape(shape, value.Shape)
			if !fits {
				return nil, fault.New(fault.InputShape, "input %q is %v, and its value has the shape %v", in.Name, pulse.Fact{Type: in.Type, Shape: shape}, value.Shape)
			}
			shape = fitted
		case len(value.Shape) == len(shape) && len(shape) > 1:
			shape = OpenAsOne(shape)
		}
		stated[in.Name] = shape
	}
	return stated, nil
}

// fitShape returns the shape of an input whose value is an array. The array may lack or add axes of size 1,
// but in any other shape than the declared one, it would meet the wrong elements of what it is combined with.
func fitShape(declared []pulse.Dim, array []int) (shape []pulse.Dim, fits bool) {
	given := append([]pulse.Dim{}, pulse.Sizes(array...)...)
	admits := func(d, size pulse.Dim) bool { _, fixed := d.Int(); return !fixed || d == size }
	if declared == nil || slices.EqualFunc(declared, given, admits) {
		return given, true
	}
	withoutOnes := func(shape []pulse.Dim) []pulse.Dim {
		return slices.DeleteFunc(slices.Clone(shape), func(d pulse.Dim) bool { return d == one })
	}
	shape = OpenAsOne(declared)
	return shape, slices.Equal(withoutOnes(shape), withoutOnes(given))
}

// OpenAsOne returns a shape with 1 for each size that is not known.
func OpenAsOne(shape []pulse.Dim) []pulse.Dim {
	shape = slices.Clone(shape)
	for axis, d := range shape {
		if !d.Known() {
			shape[axis] = one
		}
	}
	return shape
}

// facts gives each input its shape, all of whose sizes are known, and its value if it is set.
func (f *File) facts(sizes shapes, opts Options) (map[string]pulse.Fact, error) {
	facts := map[string]pulse.Fact{}
	for _, in := range f.Inputs() {
		fact := pulse.Fact{Type: opts.typeOf(in), Shape: sizes[in.Name]}
		if value := opts.Set[in.Name]; value != nil {
			g := pulse.NewGraph()
			w := g.Const(value).Then(tensor.Cast(fact.Type))
			switch {
			case value.Len() != 1:
				w = w.Then(tensor.Reshape(fact.Shape...))
			case fact.TimeAxis() < 0:
				w = w.Then(tensor.Reshape()).Then(tensor.Expand(fact.Shape...))
			default: // The graph repeats it along time.
				w = w.Then(tensor.Reshape())
			}
			if g.Err() != nil {
				return nil, fault.Wrap(g.Err(), fault.InputShape, "the value for input %q, which is %v", in.Name, fact)
			}
			fact.Value = w.Value
		}
		facts[in.Name] = fact
	}
	return facts, nil
}

// A sizing settles the symbolic sizes of a model's inputs. Only a batch has a default, of 1: a cache of
// another length than its authors' gives other results, and no error.
type sizing struct {
	*File
	opts   Options
	shapes shapes
	// batch is the size of the signal's batch, and batchAxes are the axes that have it.
	batch     int
	batchAxes []inputAxis
}

// settle returns the inputs' facts. The signals' time axes must have their sizes already.
func (f *File) settle(stated shapes, opts Options) (map[string]pulse.Fact, error) {
	s := &sizing{File: f, opts: opts, shapes: maps.Clone(stated), batch: 1}
	s.sizeBatch()
	s.sizeByValue()
	s.sizeByName()
	if open := s.openAxes(); len(open) > 0 {
		if err := s.sizeByTrial(open); err != nil {
			return nil, err
		}
	}
	return f.facts(s.shapes, opts)
}

func (s *sizing) openAxes() (open []inputAxis) {
	for _, in := range s.Inputs() {
		for axis, d := range s.shapes[in.Name] {
			if !d.Known() {
				open = append(open, inputAxis{in.Name, axis})
			}
		}
	}
	return open
}

func (s *sizing) fix(at inputAxis, size pulse.Dim) {
	s.shapes[at.input] = slices.Clone(s.shapes[at.input])
	s.shapes[at.input][at.axis] = size
}

// symbolicAxes lists the axes that the file leaves symbolic, whether or not they have a size by now.
func (s *sizing) symbolicAxes(in Port) (axes []int) {
	for axis, d := range in.Shape {
		if !d.Known() && len(in.Shape) == len(s.shapes[in.Name]) {
			axes = append(axes, axis)
		}
	}
	return axes
}

// timeAxis returns a signal's time axis, or -1.
func (s *sizing) timeAxis(in Port) int {
	axis, err := axisOf(in, len(s.shapes[in.Name]), s.opts)
	if err != nil || !s.opts.isSignal(in.Name) {
		return -1
	}
	return axis
}

// batchAxis returns the symbolic axis of an input that is named as a batch, or -1.
func (s *sizing) batchAxis(in Port, alsoNamed string) int {
	for _, axis := range s.symbolicAxes(in) {
		if name := in.AxisNames[axis]; axis != s.timeAxis(in) && (batchName.MatchString(name) || name == alsoNamed && name != "") {
			return axis
		}
	}
	return -1
}

// sizeBatch finds the batch of the first signal, and the axes of other inputs that go with it.
func (s *sizing) sizeBatch() {
	inputs := s.Inputs()
	if len(inputs) == 0 {
		return
	}
	lead := inputs[max(slices.IndexFunc(inputs, func(in Port) bool { return s.opts.isSignal(in.Name) }), 0)]
	leadAxis, name := s.batchAxis(lead, ""), ""
	// Unnamed, a batch stands first, or between time and the features.
	switch symbolic, time := s.symbolicAxes(lead), s.timeAxis(lead); {
	case leadAxis >= 0:
	case time != 0 && slices.Contains(symbolic, 0) && len(lead.Shape) > 1:
		leadAxis = 0
	case time == 0 && slices.Contains(symbolic, 1) && len(lead.Shape) > 2:
		leadAxis = 1
	}
	if leadAxis >= 0 {
		size, _ := s.shapes[lead.Name][leadAxis].Int()
		s.batch, name = max(size, 1), lead.AxisNames[leadAxis]
	}
	for _, in := range inputs {
		axis := s.batchAxis(in, name)
		if in.Name == lead.Name {
			axis = leadAxis
		} else if axis < 0 && leadAxis == 0 && s.timeAxis(in) != 0 && slices.Contains(s.symbolicAxes(in), 0) && madeUpName.MatchString(in.AxisNames[0]) {
			axis = 0
		}
		if axis < 0 {
			continue
		}
		s.batchAxes = append(s.batchAxes, inputAxis{in.Name, axis})
		if !s.shapes[in.Name][axis].Known() {
			s.fix(inputAxis{in.Name, axis}, sym.Const(s.batch))
		}
	}
}

// sizeByValue lets the length of a list settle the one size that is left.
func (s *sizing) sizeByValue() {
	open := s.openAxes()
	for _, at := range open {
		value, shape := s.opts.Set[at.input], s.shapes[at.input]
		alone := !slices.ContainsFunc(open, func(other inputAxis) bool { return other.input == at.input && other != at })
		if rest, fixed := volume(OpenAsOne(shape)).Int(); alone && fixed && rest > 0 && value != nil && value.Len() > 1 {
			s.fix(at, sym.Const(max(value.Len()/rest, 1)))
		}
	}
}

// sizeByName gives axes of one name one size. Exporters often name a cache's length as they do time,
// so state takes no size from that.
func (s *sizing) sizeByName() {
	sizes, ofTime := map[string]pulse.Dim{}, map[string]bool{}
	for _, in := range s.Inputs() {
		for _, axis := range s.symbolicAxes(in) {
			name, size := in.AxisNames[axis], s.shapes[in.Name][axis]
			if _, seen := sizes[name]; size.Known() && !seen && name != "" && name != "?" && name != "None" {
				sizes[name], ofTime[name] = size, axis == s.timeAxis(in)
			}
		}
	}
	for _, in := range s.Inputs() {
		for _, axis := range s.symbolicAxes(in) {
			name, at := in.AxisNames[axis], inputAxis{in.Name, axis}
			switch size, shared := sizes[name]; {
			case s.shapes[in.Name][axis].Known():
			case shared && (!ofTime[name] || !IsState(s.opts, in.Name)):
				s.fix(at, size)
			case len(in.Shape) == 1 && s.opts.Set[in.Name] != nil && !IsState(s.opts, in.Name):
				s.fix(at, one) // One number is a list of one.
			}
		}
	}
}
