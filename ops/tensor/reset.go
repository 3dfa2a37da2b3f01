package tensor

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// ResetEvery returns the op with a state that starts afresh every so many steps. Pipelines look for it.
func (r recurrent) ResetEvery(steps int) pulse.Op { return resetting{r, steps} }

// resetting does not embed its layer, whose lowering knows nothing of resets.
type resetting struct {
	layer  recurrent
	period int
}

func (r resetting) Name() string       { return r.layer.Name() }
func (r resetting) Attributes() string { return fmt.Sprint(r.layer, r.period) }
func (r resetting) Outputs() int       { return r.layer.Outputs() }

func (r resetting) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return r.layer.Infer(t) }

func (r resetting) Eval(c *pulse.Call) error {
	steps := c.In[0].Shape[0]
	for first := 0; first < steps; first += r.period {
		part, count := *c, min(r.period, steps-first)
		rows := func(x *pulse.Tensor) *pulse.Tensor {
			width := x.Len() / steps
			return pulse.Floats(x.Floats[first*width:][:count*width], opkit.ReplaceAxis(x.Shape, 0, count)...)
		}
		part.In, part.Out = slices.Clone(c.In), slices.Clone(c.Out)
		part.In[0], part.Out[0] = rows(c.In[0]), rows(c.Out[0])
		if err := r.layer.Eval(&part); err != nil {
			return err
		}
	}
	return nil
}

func (r resetting) Pulse(rule *pulsing.Rule) []*pulse.Wire {
	return r.layer.pulseWithReset(rule, r.period)
}
