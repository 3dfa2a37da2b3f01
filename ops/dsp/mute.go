package dsp

import (
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// Mute gives zeros in place of the first steps of a time-major signal.
func Mute(steps int) pulse.Op {
	return opkit.ComposeOnRows("Mute", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		return x.Then(&opkit.Stepwise{
			OpName: "Mute", Parameters: struct{ Steps int }{steps}, Row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(row...)},
			Compute: func(c *pulse.Call) {
				if c.Row < int64(steps) {
					clear(c.Out[0].Floats)
				} else {
					copy(c.Out[0].Floats, c.In[0].Floats)
				}
			},
		}), nil
	})
}
