package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/pulse"
)

// noAxis says what to do about an input whose time axis is not known, or cannot be the first signal's.
// Without a step model's likely pairs to propose, it returns otherwise, if that is not nil.
func (f *File) noAxis(in Port, opts Options, otherwise error) error {
	if in.Type != pulse.Float32 && len(in.Shape) <= 1 && isLength(in) && f.orSet(in, opts) != "" {
		return fault.New(fault.NeedsAxis, "input %q seems to hold a length, which is no signal; fix it at the window's size or else past any signal, with --set %[1]s=%[2]d",
			in.Name, cmp.Or(int64(opts.Window), 1e15))
	}
	pairs := f.LikelyCarry()
	maps.DeleteFunc(pairs, func(output, input string) bool { return opts.Carry[output] != "" || IsState(opts, input) })
	if len(pairs) > 0 && (len(opts.Carry) == 0 || slices.Contains(slices.Collect(maps.Values(pairs)), in.Name)) {
		return fault.New(fault.NeedsCarry, "input %q is %s, with no clear time axis, and this looks like a step model; pair its state, most likely with %s; "+
			"otherwise name the time axis with --axis %[1]s=K%[4]s", in.Name, in.text(), CarryFlags(pairs), f.orSet(in, opts))
	}
	if otherwise != nil {
		return otherwise
	}
	oneNumber := len(timeAxes(in)) == 0 && volume(OpenAsOne(in.Shape)) == one && opts.Shapes[in.Name] == nil
	if oneNumber && f.orSet(in, opts) != "" {
		return fault.New(fault.NeedsAxis, "input %q is %s, one number with no time axis; fix it with --set %[1]s=VALUE", in.Name, in.text())
	}
	orWindows := ", or run the model on windows with --window N --hop H"
	if opts.Window > 0 {
		orWindows = ", or give --window the size of that axis"
	}
	return fault.New(fault.NeedsAxis, "input %q is %s, with no symbolic time axis; name one with --axis %[1]s=K%[3]s%[4]s", in.Name, in.text(), f.orSet(in, opts), orWindows)
}

// CarryFlags spells state pairs as a command's flags.
func CarryFlags(pairs map[string]string) string {
	var flags []string
	for _, output := range slices.Sorted(maps.Keys(pairs)) {
		flags = append(flags, "--carry "+output+"="+pairs[output])
	}
	return strings.Join(flags, " ")
}

// orSet proposes to fix an input, if another is left to take the signal.
func (f *File) orSet(in Port, opts Options) string {
	for _, other := range f.Inputs() {
		if other.Name != in.Name && opts.isSignal(other.Name) && len(other.Shape) >= len(in.Shape) && !stateName.MatchString(other.Name) {
			return fmt.Sprintf(", or fix the input with --set %s=VALUE", in.Name)
		}
	}
	return ""
}

// WhyUnknown says what a wire that has no value at load depends on, and which inputs to fix if that helps.
func WhyUnknown(w *pulse.Wire, opts Options) string {
	seen := map[*pulse.Wire]bool{w: true}
	for queue := []*pulse.Wire{w}; len(queue) > 0; queue = queue[1:] {
		if queue[0].Node == nil {
			continue
		} else if flow.IsVariable(queue[0]) {
			return "a variable of its loop"
		}
		for _, in := range queue[0].Node.Inputs {
			if !seen[in] {
				seen[in], queue = true, append(queue, in)
			}
		}
	}
	var flags []string
	state, signals := "", 0
	for _, source := range w.Graph().Sources() {
		isState := IsState(opts, source.Name)
		if !isState {
			signals++
		}
		switch {
		case !seen[source]:
		case isState:
			state = source.Name
		case signals == 1:
			return "the signal"
		default:
			flags = append(flags, "--set "+source.Name+"=VALUE")
		}
	}
	switch {
	case state != "":
		return fmt.Sprintf("the carried state %q", state)
	case flags == nil:
		return "the signal's length"
	}
	return "inputs that can be fixed, with " + strings.Join(flags, " ") + " or a pipeline's `set`"
}
