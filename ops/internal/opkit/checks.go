package opkit

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// BadShape returns the error for inputs whose shapes do not suit an op.
func BadShape(format string, args ...any) error { return fault.New(fault.BadShape, format, args...) }

// BadParameter returns the error for a bad argument of an op's constructor.
func BadParameter(format string, args ...any) error {
	return fault.New(fault.BadOption, format, args...)
}

// UnknownVariant returns the error for a name that is not among the variants, and lists them.
func UnknownVariant[T any](what, name string, variants map[string]T) error {
	return BadParameter("there is no %s %q; there are: %s", what, name, fault.Alternatives(name, slices.Sorted(maps.Keys(variants))))
}

// CheckArity checks the number of inputs.
func CheckArity[T any](in []T, least, most int) error {
	if len(in) < least || len(in) > most {
		if least == most {
			return fault.New(fault.BadGraph, "it takes %d inputs, and has %d", least, len(in))
		}
		return fault.New(fault.BadGraph, "it takes %d to %d inputs, and has %d", least, most, len(in))
	}
	return nil
}

// CheckFloat32 checks the number of inputs, and that all are float32.
func CheckFloat32(t *pulse.Typing, least, most int) error {
	if slices.ContainsFunc(t.In, func(f pulse.Fact) bool { return f.Type != pulse.Float32 }) {
		return fault.New(fault.BadType, "it takes only float32")
	}
	return CheckArity(t.In, least, most)
}

// CheckFloats checks the number of inputs, and that they are all float32 or all float64.
func CheckFloats(t *pulse.Typing, least, most int) error {
	if slices.ContainsFunc(t.In, func(f pulse.Fact) bool { return !IsFloat(f.Type) || f.Type != t.In[0].Type }) {
		return fault.New(fault.BadType, "it takes only floats, all of one type")
	}
	return CheckArity(t.In, least, most)
}

// CheckAxis checks the number of inputs, and returns axis counted from the first input's first.
func CheckAxis(t *pulse.Typing, axis, least, most int) (int, error) {
	if err := CheckArity(t.In, least, most); err != nil {
		return 0, err
	}
	return ResolveAxis(axis, len(t.In[0].Shape))
}

// ResolveAxis checks an axis, and returns it counted from the first.
func ResolveAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, BadShape("there is no axis %d among %d", axis, rank)
	}
	return FromFront(axis, rank), nil
}

// RowShape returns the shape of one step of a time-major float32 wire.
func RowShape(x *pulse.Wire) ([]int, error) {
	if x.Type != pulse.Float32 {
		return nil, fault.New(fault.BadType, "it takes float32, and has %v", x.Type)
	}
	if len(x.Shape) > 0 {
		if row, static := (pulse.Fact{Type: x.Type, Shape: x.Shape[1:]}).Static(); static && Elements(row) > 0 {
			return row, nil
		}
	}
	return nil, BadShape("it takes time on the first axis, and steps that are not empty")
}

// CheckFinite checks that parameters are finite as float32.
func CheckFinite(what string, values ...float64) error {
	for _, value := range values {
		if !IsFinite(float64(float32(value))) {
			return BadParameter("a %s must be finite, and one is %g", what, value)
		}
	}
	return nil
}

// IsFinite is false for NaN and both infinities.
func IsFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

// InOpenRange is false for NaN.
func InOpenRange(value, low, high float64) bool { return value > low && value < high }
