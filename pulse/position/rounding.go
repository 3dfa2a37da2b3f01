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

// A rounding is a float computed from one growing integer by operations with constants, such as
// i × 0.3 + 0.5. Actual computes it in floats as the model does, and formula in exact arithmetic.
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
	denominator, precision := x.formula.denominator, x.precision
	return &rounding{
		name:    fmt.Sprint("n/", denominator),
		source:  x.formula.numerator,
		actual:  func(n int64) float64 { return precision.Round(float64(n) / float64(denominator)) },
		formula: func(n *Int) fraction { return fraction{n, denominator} },
	}
}

// withConstant returns the chain that computes op(x, y), if one of them grows and the other is a constant.
func (op operation) withConstant(x, y *Float) *rounding {
	if x.bounds.IsPoint() {
		x, y, op = y, x, op.swapped()
	}
	value, precision := y.bounds.Low, x.precision
	constant, found := y.asFraction()
	if !found || x.formula.numerator == nil || op.formula(x.formula, constant).numerator == nil {
		return nil
	}
	before := x.chain()
	if before.source.isPeriodic() {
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

// A toInteger turns a float into an integer, as a floor or a comparison does. Exact applies it to an
// exact fraction, and actual to a float.
type toInteger struct {
	name   string
	exact  func(fraction) *Int
	actual func(float64) float64
}

// exactResult applies d to the exact formula of x. It returns nil if there is none, or if rounding could change the result.
func (x *Float) exactResult(d toInteger) *Int {
	if x.formula.numerator == nil || (x.rounding != nil && !x.rounding.agreesWithExact(d)) {
		return nil
	}
	return d.exact(x.formula)
}

// A check is the cached result of comparing floats with exact arithmetic over the first count values of a source.
type check struct {
	name   string
	source sym.Dim
	count  int64
	agrees bool
}

// cachedCheck runs a check once for a space and all its bands, and returns its result.
func (s *Space) cachedCheck(name string, source sym.Dim, count int64, agrees func() bool) bool {
	at := slices.IndexFunc(*s.checks, func(c check) bool { return c.name == name && c.count == count && c.source.Equal(source) })
	if at < 0 {
		at = len(*s.checks)
		*s.checks = append(*s.checks, check{name, source, count, agrees()})
	}
	return (*s.checks)[at].agrees
}

// possibleValues lists the whole numbers that the source may be within the checked steps. The count is 0 if they are too many.
func (r *rounding) possibleValues() (values sym.Dim, count int64) {
	bounds := r.source.boundsWithin(checkedSteps)
	if bounds.Magnitude() > 4*checkedSteps {
		return values, 0
	}
	// Rounding the ends outward lets the bands of one matrix share a cached check.
	first, last := math.Floor(bounds.Low/checkedSteps)*checkedSteps, math.Ceil(bounds.High/checkedSteps)*checkedSteps
	return sym.T().Add(sym.Const(int64(first))), int64(last-first) + 1
}

// agreesWithExact reports whether floats and exact arithmetic give the same result of d, for every value
// that the source takes within checkedSteps.
func (r *rounding) agreesWithExact(d toInteger) bool {
	values, _, exact := r.source.function()
	count := int64(checkedSteps)
	if !exact {
		values, count = r.possibleValues()
	}
	return count > 0 && r.source.space.cachedCheck(r.name+d.name, values, count, func() bool {
		ideal, _, agrees := d.exact(r.formula(Line(sym.T(), sym.Const(0)).term(row, values))).function()
		for i := int64(0); i < count && agrees; i++ {
			agrees = d.actual(r.actual(values.At(i))) == float64(ideal.At(i))
		}
		return agrees
	})
}
