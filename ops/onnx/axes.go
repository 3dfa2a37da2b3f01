package onnx

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// TimeAxis returns an input's one symbolic axis that is not a batch, if it has exactly one.
func (f *File) TimeAxis(input string) (int, bool) {
	for _, in := range f.Inputs() {
		if candidates := timeAxes(in); in.Name == input && len(candidates) == 1 {
			return candidates[0], true
		}
	}
	return -1, false
}

func timeAxes(in Port) (axes []int) {
	for axis, d := range in.Shape {
		name := in.AxisNames[axis]
		batch := name == "B" || name == "N" || strings.HasPrefix(strings.ToLower(name), "batch") || (axis == 0 && strings.HasPrefix(name, "unk__"))
		if !d.Known() && !batch {
			axes = append(axes, axis)
		}
	}
	return axes
}

// axisOf returns an input's time axis, or -1 if it has none.
func axisOf(in Port, rank int, opts Options) (int, error) {
	if axis, named := opts.Axes[in.Name]; named {
		if axis < -rank || axis >= rank {
			return 0, fault.New(fault.NeedsAxis, "input %q has no axis %d; it is %s", in.Name, axis, in.text())
		}
		return (axis + rank) % rank, nil
	}
	candidates := timeAxes(in)
	if len(candidates) > 1 {
		return 0, fault.New(fault.NeedsAxis, "input %q is %s, with several axes that could be time; name one with --axis %s=%d",
			in.Name, in.text(), in.Name, candidates[len(candidates)-1])
	}
	return first(candidates, -1), nil
}

func (v Port) text() string {
	sizes := make([]string, len(v.Shape))
	for i, d := range v.Shape {
		if sizes[i] = d.String(); !d.Known() && v.AxisNames[i] != "" {
			sizes[i] = v.AxisNames[i]
		}
	}
	return "[" + strings.Join(sizes, ", ") + "]"
}

var multiple = regexp.MustCompile(`^(?:([1-9]\d{0,6})\*)?(\w+?)(?:\*([1-9]\d{0,6}))?$`)

// rateOf reads an axis's name, such as 160*T, as a multiple of a unit.
func rateOf(in Port, axis int) (rate int, unit string) {
	if axis < 0 || axis >= len(in.AxisNames) {
		return 1, ""
	}
	parts := multiple.FindStringSubmatch(strings.ReplaceAll(in.AxisNames[axis], " ", ""))
	if parts == nil || (parts[1] == "") == (parts[3] == "") {
		return 1, in.AxisNames[axis]
	}
	rate, _ = strconv.Atoi(parts[1] + parts[3])
	return rate, parts[2]
}

// noAxis says what to do about an input whose time axis is not known.
func (f *File) noAxis(in Port, opts Options, ambiguity error) error {
	if pairs := f.LikelyCarry(); len(pairs) > 0 && len(opts.Carry) == 0 {
		var flags []string
		for _, output := range slices.Sorted(maps.Keys(pairs)) {
			flags = append(flags, "--carry "+output+"="+pairs[output])
		}
		return fault.New(fault.NeedsCarry, "input %q is %s, with no clear time axis, and this looks like a step model; pair its state, most likely with %s; "+
			"otherwise name the time axis with --axis, or fix the input with --set", in.Name, in.text(), strings.Join(flags, " "))
	}
	if ambiguity != nil {
		return ambiguity
	}
	return fault.New(fault.NeedsAxis, "input %q is %s, with no symbolic time axis; name one with --axis %s=K, fix the input with --set %s=VALUE, "+
		"or run the model on windows with --window N --hop H", in.Name, in.text(), in.Name, in.Name)
}

// LikelyCarry proposes state pairs for a step model, by shape and then by name. It takes the first
// input and the first output to be the signal, unless their names say otherwise.
func (f *File) LikelyCarry() map[string]string {
	inputs, outputs, pairs := f.Inputs(), f.Outputs(), map[string]string{}
	const mostPorts = 256
	if len(inputs) < 2 || len(outputs) < 2 || len(inputs)+len(outputs) > mostPorts {
		return pairs
	}
	inputs, outputs = withoutSignal(inputs), withoutSignal(outputs)
	for _, in := range inputs {
		var fitting []string
		for _, out := range outputs {
			if _, taken := pairs[out.Name]; !taken && out.Type == in.Type && (out.Shape == nil || slices.EqualFunc(in.Shape, out.Shape, mayEqual)) {
				fitting = append(fitting, out.Name)
			}
		}
		if len(fitting) > 0 {
			pairs[fault.Nearest(in.Name, fitting)[0]] = in.Name
		}
	}
	return pairs
}

func mayEqual(a, b pulse.Dim) bool { return a == b || !a.Known() || !b.Known() }

var stateName = regexp.MustCompile(`(?i)state|cache|hidden|^(new_|next_)?[hc](n|\d*|_.*)$`)

func withoutSignal(values []Port) []Port {
	signal := max(slices.IndexFunc(values, func(v Port) bool { return !stateName.MatchString(v.Name) }), 0)
	return slices.Delete(values, signal, signal+1)
}
