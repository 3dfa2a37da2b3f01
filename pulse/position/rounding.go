package position

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse/sym"
)

// checkedSteps is how far floats must agree with exact arithmetic. A float32 cannot count much further:
// i × (1/3) first rounds to the wrong side a few million steps on. A stream then keeps to the exact pattern.
const checkedSteps = 1 << 20

// A rounding is a chain of operations with constants on one growing whole number, in which floats round.
type rounding struct {
	name    string
	source  *Int
	actual  func(source int64) float64
	formula func(source *Int) fraction
}

// chain returns how a float that has a formula is computed. An exact one starts a chain.
func (x *Float) chain() *rounding {
	if x.rounding != nil {
		return x.rounding
	}
	bottom, precision := x.formula.bottom, x.precision
	return &rounding{
		name:    fmt.Sprint("n/", bottom),
		source:  x.formula.top,
		actual:  func(n int64) float64 { return precision.Round(float64(n) / float64(bottom)) },
		formula: func(n *Int) fraction { return fraction{n, bottom} },
	}
}

// withConstant returns the chain that computes op(x, y), if one of them grows and the other is a constant.
func (op operation) withConstant(x, y *Float) *rounding {
	if x.bounds.IsPoint() {
		x, y, op = y, x, op.swapped()
	}
	value, precision := y.bounds.Low, x.precision
	constant, found := y.asFraction()
	if !found || x.formula.top == nil || op.formula(x.formula, constant).top == nil {
		return nil
	}
	before := x.chain()
	if before.source.isLevel() {
		return nil
	}
	return &rounding{
		name:    fmt.Sprint(before.name, op.name, value, precision),
		source:  before.source,
		actual:  func(n int64) float64 { return precision.Round(op.actual(before.actual(n), value)) },
		formula: func(n *Int) fraction { return op.formula(before.formula(n), constant.in(n.space)) },
	}
}

func (op operation) swapped() operation {
	return operation{
		name:    "'" + op.name,
		actual:  func(a, b float64) float64 { return op.actual(b, a) },
		formula: func(a, b fraction) fraction { return op.formula(b, a) },
	}
}

// A decision makes a whole number of a float, as rounding down or a comparison does.
type decision struct {
	name   string
	ideal  func(fraction) *Int
	actual func(float64) float64
}

// made returns the decision as the formula of x makes it, or nil if the float itself may decide otherwise.
func (x *Float) made(d decision) *Int {
	if x.formula.top == nil || (x.rounding != nil && !x.rounding.neverChanges(d)) {
		return nil
	}
	return d.ideal(x.formula)
}

// A check remembers whether rounding changes a decision for any of the first values of a source.
type check struct {
	name   string
	source sym.Dim
	count  int64
	agrees bool
}

// remembered returns what a check finds, and makes it only once in a space and its bands.
func (s *Space) remembered(name string, source sym.Dim, count int64, agrees func() bool) bool {
	at := slices.IndexFunc(*s.checks, func(c check) bool { return c.name == name && c.count == count && c.source.Equal(source) })
	if at < 0 {
		at = len(*s.checks)
		*s.checks = append(*s.checks, check{name, source, count, agrees()})
	}
	return (*s.checks)[at].agrees
}

// anyValue lists the whole numbers that the source may be within the checked steps. The count is 0 if they are too many.
func (r *rounding) anyValue() (values sym.Dim, count int64) {
	bounds := r.source.within(checkedSteps)
	if bounds.Magnitude() > 4*checkedSteps {
		return values, 0
	}
	// Round ends let the bands of a matrix share a check.
	first, last := math.Floor(bounds.Low/checkedSteps)*checkedSteps, math.Ceil(bounds.High/checkedSteps)*checkedSteps
	return sym.T().Add(sym.Const(int64(first))), int64(last-first) + 1
}

// neverChanges tries the decision on every value that the source takes within the checked steps.
func (r *rounding) neverChanges(d decision) bool {
	values, _, exact := r.source.function()
	count := int64(checkedSteps)
	if !exact {
		values, count = r.anyValue()
	}
	return count > 0 && r.source.space.remembered(r.name+d.name, values, count, func() bool {
		ideal, _, agrees := d.ideal(r.formula(Line(sym.T(), sym.Const(0)).term(row, values))).function()
		for i := int64(0); i < count && agrees; i++ {
			agrees = d.actual(r.actual(values.At(i))) == float64(ideal.At(i))
		}
		return agrees
	})
}
