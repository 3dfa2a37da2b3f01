package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// DFT is the Fourier transform of length n along the last axis but one. The last axis holds a real
// value, or a real and an imaginary part. With onesided, the spectrum has only its n/2+1 first
// bins and the signal is real. The inverse divides by n.
func DFT(n int, inverse, onesided bool) pulse.Op {
	d := &DFTOp{n: n, inverse: inverse, onesided: onesided}
	for i := 0; i < n && n <= limit.RowElements; i++ {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		d.circle = append(d.circle, [2]float64{cos, sin})
	}
	return d
}

// DFTOp is the op of DFT.
type DFTOp struct {
	n                 int
	inverse, onesided bool
	circle            [][2]float64
}

func (*DFTOp) Name() string                                       { return "DFT" }
func (*DFTOp) IndependentAlong(in []pulse.Fact, _, axis int) bool { return axis < len(in[0].Shape)-2 }

func (d *DFTOp) String() string { return fmt.Sprintf("DFT{%d%s}", d.n, textIf(d.inverse, ", inverse")) }

func (d *DFTOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckFloats(t, 1, 1); err != nil {
		return nil, err
	}
	in, takes, gives := t.In[0].Shape, d.n, pulse.Sizes(d.n, 2)
	if d.onesided && d.inverse {
		takes, gives[1] = d.n/2+1, one
	} else if d.onesided {
		gives[0] = sym.Const(d.n/2 + 1)
	}
	last := len(in) - 1
	if d.circle == nil || last < 1 || in[last-1] != sym.Const(takes) || (in[last] != one && in[last] != sym.Const(2)) {
		return nil, opkit.BadShape("it takes [..., %d, 1 or 2]", takes)
	}
	shape := slices.Concat(in[:last-1], gives)
	t.Work = opkit.Work(shape, 2*takes)
	return opkit.OneOutput(t.In[0].Type, shape...), nil
}

// weight returns what part p of input j adds to part q of output i; part 1 is imaginary.
func (d *DFTOp) weight(j, p, i, q int) float64 {
	point, scale := d.circle[int64(i)*int64(j)%int64(d.n)], 1.0
	cos, sin := point[0], -point[1]
	if d.inverse {
		sin, scale = -sin, 1/float64(d.n)
		if d.onesided && j != 0 && 2*j != d.n {
			scale *= 2 // for the mirrored bin
		}
	}
	return scale * [2][2]float64{{cos, sin}, {-sin, cos}}[p][q]
}

func (d *DFTOp) Eval(c *pulse.Call) error {
	lines, takes, parts := opkit.SplitAt(c.In[0].Shape, -2)
	_, gives, outParts := opkit.SplitAt(c.Out[0].Shape, -2)
	for line := range lines {
		for i := range gives * outParts {
			var sum float64
			for j := range takes * parts {
				sum += opkit.FloatAt(c.In[0], line*takes*parts+j) * d.weight(j>>(parts-1), j&(parts-1), i/outParts, i%outParts)
			}
			opkit.SetFloat(c.Out[0], line*gives*outParts+i, sum)
		}
	}
	return nil
}

func (d *DFTOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	lines, takes, parts := opkit.SplitAt(l.Shape(0), -2)
	_, gives, outParts := opkit.SplitAt(l.OutShape(), -2)
	if d.onesided && plan.HasFFT(d.n) && d.inverse && parts == 2 {
		return []plan.View{l.Fourier(l.In(0).Transpose([]int{lines, takes, 2}, 0, 2, 1), d.n, true)}
	} else if d.onesided && plan.HasFFT(d.n) && !d.inverse && parts == 1 {
		return []plan.View{l.Fourier(l.In(0), d.n, false).Transpose([]int{lines, 2, gives}, 0, 2, 1)}
	}
	if int64(takes*parts)*int64(gives*outParts) > limit.RowElements {
		return nil
	}
	// Real parts come before imaginary ones, as the FFT has them.
	p := plan.Product{Input: l.In(0), Channels: takes * parts, Pixels: strided.Range(lines), Taps: 1, Cols: gives * outParts}
	weights := make([]float32, 0, p.Channels*p.Cols)
	for j := range p.Channels {
		for i := range p.Cols {
			weights = append(weights, float32(d.weight(j/parts, j%parts, i%gives, i/gives)))
		}
	}
	p.Weights = l.Floats(weights...)
	return []plan.View{l.Product(p).Transpose([]int{lines, outParts, gives}, 0, 2, 1)}
}
