package decision

import (
	"math"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// Hush takes the frames [T, width] of a search, and a second signal. Where that starts with a value below
// least, it fills the frame with −Inf, in which the search finds no token. A Transducer must be told to expect it.
func Hush(width int, least float32) pulse.Op {
	return &opkit.Stepwise{
		OpName: "Hush", Parameters: least, Row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(width)},
		Compute: func(c *pulse.Call) {
			frame := c.Out[0].Floats
			copy(frame, c.In[0].Floats)
			if c.In[1].Floats[0] < least {
				for i := range frame {
					frame[i] = float32(math.Inf(-1))
				}
			}
		},
	}
}
