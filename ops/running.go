package ops

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/pulse"
)

// RunningNorm says how RunningNormalize weighs the past.
type RunningNorm struct {
	// Alpha, from 0 to 1, is the least weight of a new step: step n has the weight max(1/n, Alpha).
	// So 0 gives cumulative statistics, and more gives exponential ones that need no warm-up.
	Alpha float64
	// Epsilon is added to the variance. It is 1e-5 by default.
	Epsilon float64
	// MeanOnly leaves the scale alone.
	MeanOnly bool
}

// RunningNormalize takes from each element of a step its mean so far, that step included, and
// divides by its standard deviation so far. A value that is not finite passes through, and is left
// out of the statistics.
func RunningNormalize(n RunningNorm) pulse.Op {
	n.Epsilon = cmp.Or(n.Epsilon, 1e-5)
	return composeOnRows("RunningNormalize", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if n.Alpha != 0 && !inOpenRange(n.Alpha, 0, 1) {
			return nil, badParameter("alpha must be at least 0 and under 1, and is %g", n.Alpha)
		}
		if !inOpenRange(n.Epsilon, 0, math.Inf(1)) {
			return nil, badParameter("epsilon must be above 0, and is %g", n.Epsilon)
		}
		return x.Then(&stepwise{
			name: "RunningNormalize", parameters: n, row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(row...)},
			state: 3 * count(row), step: n.step,
		}), nil
	})
}

// step is Welford's update with a weight, which stays accurate when the mean dwarfs the deviation.
func (n RunningNorm) step(c *pulse.Call) {
	const seen, mean, variance = 0, 1, 2
	for i, value := range c.In[0].Floats {
		state, x := c.State[0].Ints[3*i:][:3], float64(value)
		if isFinite(x) {
			state[seen]++
			weight, change := max(1/float64(state[seen]), n.Alpha), x-loadFloat(state[mean])
			spread := (1 - weight) * (loadFloat(state[variance]) + weight*change*change)
			state[mean], state[variance] = storeFloat(loadFloat(state[mean])+weight*change), storeFloat(spread)
			if x = (1 - weight) * change; !n.MeanOnly {
				x /= math.Sqrt(spread + n.Epsilon)
			}
		}
		c.Out[0].Floats[i] = audible(x)
	}
}
