package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// sizeByTrial imports the model with several sizes. An axis is settled if it turns out to be the batch,
// or if the model takes no other size for it.
func (s *sizing) sizeByTrial(open []inputAxis) error {
	least := s.shapes.with(open, 1)
	for _, at := range open {
		if !slices.ContainsFunc(s.batchAxes, func(other inputAxis) bool { return other.input == at.input }) {
			least[at.input][at.axis] = sym.Const(s.batch)
		}
	}
	if err := s.fits(least); errors.Is(err, fault.BadShape) || errors.Is(err, fault.NeedsCarry) || errors.Is(err, fault.InputShape) {
		return s.needsSize(open)
	} else if err != nil {
		return err
	}
	free := s.freeAxes(least, open)
	if len(free) > 0 {
		free = s.freeAxes(least, s.notOfBatch(open))
	}
	if len(free) > 0 {
		return s.needsSize(free)
	}
	s.shapes = least
	return nil
}

// freeAxes returns axes that may have another size. Some can change only together, as the lengths of
// the keys and values in a cache do.
func (s *sizing) freeAxes(least shapes, open []inputAxis) []inputAxis {
	const mostTrials = 12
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
	for _, group := range groups[:min(len(groups), mostTrials)] {
		// Two sizes, since a model may take only odd ones.
		if len(group) > 0 && (s.fits(least.with(group, s.batch+1)) == nil || s.fits(least.with(group, s.batch+2)) == nil) {
			return group
		}
	}
	return nil
}

// notOfBatch leaves out the axes of state that grow with the signal's batch, by broadcasting.
func (s *sizing) notOfBatch(open []inputAxis) []inputAxis {
	next, _ := s.nextState(s.shapes.with(open, 1).with(s.batchAxes, s.batch+1))
	return slices.DeleteFunc(slices.Clone(open), func(at inputAxis) bool {
		shape := next[at.input]
		return len(shape) == len(s.shapes[at.input]) && shape[at.axis] == sym.Const(s.batch+1)
	})
}

// nextState imports the model, and returns the shapes that the state's inputs get for the next step.
func (s *sizing) nextState(sizes shapes) (shapes, error) {
	facts, err := s.facts(sizes, s.opts)
	if err != nil {
		return nil, err
	}
	g, err := s.build(facts, s.opts)
	if err != nil {
		return nil, err
	}
	next := shapes{}
	for _, out := range g.Outputs() {
		if input, carried := s.opts.Carry[out.Name]; carried {
			next[input] = out.Wire.Shape
		}
	}
	return next, nil
}

// fits returns nil if the model takes these sizes, and its state keeps them.
func (s *sizing) fits(sizes shapes) error {
	next, err := s.nextState(sizes)
	for input, shape := range next {
		if !slices.Equal(shape, sizes[input]) && slices.ContainsFunc(s.shapes[input], func(d pulse.Dim) bool { return !d.Known() }) {
			return fault.NeedsCarry
		}
	}
	return err
}

// mostShown bounds the inputs that a message names.
const mostShown = 4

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
	if len(found) > mostShown {
		found = append(found[:mostShown], fmt.Sprintf("and %d more are like them", len(found)-mostShown))
	}
	return fault.Wrap(missing, fault.NeedsSize, "input %s, with a symbolic size that is no batch and that the model does not settle", strings.Join(found, ", "))
}

// missingShapes holds the shapes that the user must complete, with SIZE for each size to give.
type missingShapes map[string][]string

// MissingShapes lets a draft of a pipeline leave room for them.
func (m missingShapes) MissingShapes() map[string][]string { return m }

func (m missingShapes) Error() string {
	var flags, keys []string
	for _, name := range slices.Sorted(maps.Keys(m))[:min(len(m), mostShown)] {
		flags = append(flags, fmt.Sprintf("--shape %s=%s", name, strings.Join(m[name], ",")))
		keys = append(keys, fmt.Sprintf("%s: [%s]", name, strings.Join(m[name], ", ")))
	}
	return fmt.Sprintf("give the size that its authors use, with %s or, in a pipeline, with shapes: {%s}", strings.Join(flags, " "), strings.Join(keys, ", "))
}
