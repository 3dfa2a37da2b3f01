package ops

import "github.com/pulsed/pulsed/pulse"

// Mute gives zeros in place of the first steps of a time-major signal.
func Mute(steps int) pulse.Op {
	return composeOnRows("Mute", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		return x.Then(&stepwise{
			name: "Mute", parameters: struct{ Steps int }{steps}, row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(row...)},
			step: func(c *pulse.Call) {
				if c.Row < int64(steps) {
					clear(c.Out[0].Floats)
				} else {
					copy(c.Out[0].Floats, c.In[0].Floats)
				}
			},
		}), nil
	})
}
