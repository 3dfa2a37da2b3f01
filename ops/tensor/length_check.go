package tensor

import (
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// RequireThat is Require for a condition on the length that has no formula.
func RequireThat(holds func(length int64) bool, reason string) pulse.Op {
	return &lengthCheck{holds, reason}
}

type lengthCheck struct {
	holds  func(length int64) bool
	reason string
}

func (*lengthCheck) Name() string              { return "Require" }
func (*lengthCheck) Eval(*pulse.Call) error    { return nil }
func (c *lengthCheck) Holds(length int64) bool { return c.holds(length) }

func (c *lengthCheck) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	pulse.DemandThat(t, c, c.reason)
	return opkit.OneOutput(pulse.Bool, zero), nil
}
