package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// sizeByTrial imports the model with several sizes. An axis is settled if it turns out to be a batch,
// or if the model takes no other size for it.
func (s *sizing) sizeByTrial(open []inputAxis) error {
	least := s.shapes.withSize(open, 1)
	for _, at := range open {
		if !slices.ContainsFunc(s.batchAxes, func(other inputAxis) bool { return other.input == at.input }) {
			least[at.input][at.axis] = sym.Const(s.batch)
		}
	}
	_, err := s.trial(least)
	if errors.Is(err, fault.BadShape) || errors.Is(err, fault.NeedsCarry) || errors.Is(err, fault.InputShape) {
		return s.needsSize(open)
	} else if err != nil {
		return err
	}
	free := s.freeAxes(least, open)
	if len(free) > 0 {
		return s.needsSize(free)
	}
	s.shapes = least
	return nil
}

// freeAxes returns axes that may have another size, and are no batch. Some can change only together,
// as the lengths of the keys and values in a cache do.
func (s *sizing) freeAxes(least shapes, open []inputAxis) []inputAxis {
	const maxTrials = 12
	groups := [][]inputAxis{open}
	add := func(member func(inputAxis) bool) {
		group := slices.DeleteFunc(slices.Clone(open), func(at inputAxis) bool { return !member(at) })
		if !slices.ContainsFunc(groups, func(other []inputAxis) bool { return slices.Equal(other, group) }) {
			groups = append(groups, group)
		}
	}
	for _, at := range open {
		add(func(other inputAxis) bool {
			return other.axis == at.axis && len(least[other.input]) == len(least[at.input])
		})
	}
	for _, at := range open {
		add(func(other inputAxis) bool { return other == at })
	}
	for _, group := range groups[:min(len(groups), maxTrials)] {
		// Two sizes, since a model may take only odd ones.
		small, _ := s.trial(least.withSize(group, s.batch+1))
		large, _ := s.trial(least.withSize(group, s.batch+2))
		if (small != nil || large != nil) && !s.isBatch(group, small, large) {
			return group
		}
	}
	return nil
}

// isBatch reports whether axes beside the signal only multiply the results, going by the graphs at two
// sizes: what is computed from them grows in proportion, up to every result. A cache does not, since it is
// joined to the signal or summed over.
func (s *sizing) isBatch(axes []inputAxis, small, large *pulse.Graph) bool {
	if small == nil || large == nil || slices.ContainsFunc(axes, func(at inputAxis) bool { return s.opts.isSignal(at.input) }) {
		return false
	}
	same := func(a, b *pulse.Wire) bool { return slices.Equal(a.Shape, b.Shape) }
	inProportion := func(a, b *pulse.Wire) bool {
		return volume(a.Shape).Times(s.batch + 2).Equal(volume(b.Shape).Times(s.batch + 1))
	}
	passesThemOn := func(a, b *pulse.Node) bool {
		untouched := slices.EqualFunc(a.Inputs, b.Inputs, same) && slices.EqualFunc(a.Outputs, b.Outputs, same)
		return untouched || slices.EqualFunc(a.Outputs, b.Outputs, inProportion)
	}
	for i, out := range small.Outputs() {
		if s.opts.Carry[out.Name] == "" && !inProportion(out.Wire, large.Outputs()[i].Wire) {
			return false
		}
	}
	return slices.EqualFunc(small.Nodes(), large.Nodes(), passesThemOn)
}

// trial returns the model's graph, if it takes these sizes and its state keeps them.
func (s *sizing) trial(sizes shapes) (*pulse.Graph, error) {
	facts, err := s.facts(sizes, s.opts)
	if err != nil {
		return nil, err
	}
	g, err := s.format.Build(facts, s.opts)
	if err != nil {
		return nil, err
	}
	for _, out := range g.Outputs() {
		input, carried := s.opts.Carry[out.Name]
		if carried && !slices.Equal(out.Wire.Shape, sizes[input]) && slices.ContainsFunc(s.shapes[input], func(d pulse.Dim) bool { return !d.Known() }) {
			return nil, fault.NeedsCarry
		}
	}
	return g, nil
}

// maxShown bounds the inputs that a message names.
const maxShown = 4

func (s *sizing) needsSize(open []inputAxis) error {
	missing := missingShapes{}
	var found []string
	for _, in := range s.Inputs() {
		if !slices.ContainsFunc(open, func(at inputAxis) bool { return at.input == in.Name }) {
			continue
		}
		for axis, d := range s.shapes[in.Name] {
			missing[in.Name] = append(missing[in.Name], d.String())
			if !d.Known() {
				missing[in.Name][axis] = "SIZE"
			}
		}
		found = append(found, fmt.Sprintf("%q is %s", in.Name, in.text()))
	}
	if len(found) > maxShown {
		found = append(found[:maxShown], fmt.Sprintf("and %d more are like them", len(found)-maxShown))
	}
	return fault.Wrap(missing, fault.NeedsSize, "input %s, with a symbolic size that is no batch and that the model does not settle", strings.Join(found, ", "))
}

// missingShapes holds the shapes that the user must complete, with SIZE for each size to give.
type missingShapes map[string][]string

// MissingShapes lets a draft of a pipeline leave room for them.
func (m missingShapes) MissingShapes() map[string][]string { return m }

func (m missingShapes) Error() string {
	var flags, keys []string
	for _, name := range slices.Sorted(maps.Keys(m))[:min(len(m), maxShown)] {
		flags = append(flags, fmt.Sprintf("--shape %s=%s", name, strings.Join(m[name], ",")))
		keys = append(keys, fmt.Sprintf("%s: [%s]", name, strings.Join(m[name], ", ")))
	}
	return fmt.Sprintf("give the size that its authors use, with %s or, in a pipeline, with shapes: {%s}", strings.Join(flags, " "), strings.Join(keys, ", "))
}
