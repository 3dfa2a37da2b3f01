package importer

import (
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
	if stated := slices.Index(opts.Shapes[in.Name], pulse.Time); stated >= 0 && len(candidates) != 1 {
		return stated, nil
	}
	if len(candidates) > 1 {
		return 0, fault.New(fault.NeedsAxis, "input %q is %s, with several axes that could be time; name one with --axis %s=%d",
			in.Name, in.text(), in.Name, candidates[len(candidates)-1])
	}
	if len(candidates) == 0 {
		return -1, nil
	}
	return candidates[0], nil
}

func (v Port) text() string {
	sizes := make([]string, len(v.Shape))
	for i, d := range v.Shape {
		sizes[i] = d.String()
		if !d.Known() && v.AxisNames[i] != "" {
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
