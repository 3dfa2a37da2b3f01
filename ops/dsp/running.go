package dsp

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/ops/internal/opkit"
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
	return opkit.ComposeOnRows("RunningNormalize", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if n.Alpha != 0 && !opkit.InOpenRange(n.Alpha, 0, 1) {
			return nil, opkit.BadParameter("alpha must be at least 0 and under 1, and is %g", n.Alpha)
		}
		if !opkit.InOpenRange(n.Epsilon, 0, math.Inf(1)) {
			return nil, opkit.BadParameter("epsilon must be above 0, and is %g", n.Epsilon)
		}
		return x.Then(&opkit.Stepwise{
			OpName: "RunningNormalize", Parameters: n, Row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(row...)},
			StateLen: 3 * opkit.Elements(row), Compute: n.step,
		}), nil
	})
}

// step is Welford's update with a weight, which stays accurate when the mean dwarfs the deviation.
func (n RunningNorm) step(c *pulse.Call) {
	const seen, mean, variance = 0, 1, 2
	for i, value := range c.In[0].Floats {
		state, x := c.State[0].Ints[3*i:][:3], float64(value)
		if opkit.IsFinite(x) {
			state[seen]++
			weight, change := max(1/float64(state[seen]), n.Alpha), x-opkit.LoadFloat(state[mean])
			spread := (1 - weight) * (opkit.LoadFloat(state[variance]) + weight*change*change)
			state[mean], state[variance] = opkit.StoreFloat(opkit.LoadFloat(state[mean])+weight*change), opkit.StoreFloat(spread)
			x = (1 - weight) * change
			if !n.MeanOnly {
				x /= math.Sqrt(spread + n.Epsilon)
			}
		}
		c.Out[0].Floats[i] = flushDenormal(x)
	}
}
