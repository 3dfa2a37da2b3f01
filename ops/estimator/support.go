package estimator

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse"
)

// A support vector machine has a score for each pair of classes: (0,1), (0,2), … (1,2), and so on.

func pairsOf(classes int) int { return classes * (classes - 1) / 2 }

// Duels gives each class the number of pairs that it wins. The first of a pair wins if its score is positive.
func Duels(classes int) pulse.Op { return duels{classes: classes} }

type duels struct {
	onRows
	classes int
}

func (duels) Name() string { return "Duels" }

func (d duels) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := requireWidth(t, pairsOf(d.classes)); err != nil {
		return nil, err
	}
	return []pulse.Fact{rowsOf(t, pulse.Float32, d.classes)}, nil
}

func (d duels) Eval(c *pulse.Call) error {
	scores, wins := c.In[0].Floats, c.Out[0].Floats
	for clear(wins); len(wins) > 0; wins = wins[d.classes:] {
		for i := range d.classes {
			for j := i + 1; j < d.classes; j, scores = j+1, scores[1:] {
				if scores[0] > 0 {
					wins[i]++
				} else {
					wins[j]++
				}
			}
		}
	}
	return nil
}

// Couple turns the probability that the first of each pair wins into one for each class. It takes
// the second method of Wu, Lin and Weng (2004), and stops where LIBSVM does, short of convergence.
// Its second output is working memory.
func Couple(classes int) pulse.Op { return couple{classes: classes} }

type couple struct {
	onRows
	classes int
}

func (couple) Name() string { return "Couple" }
func (couple) Outputs() int { return 2 }

func (p couple) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := requireWidth(t, pairsOf(p.classes)); err != nil {
		return nil, err
	}
	t.Work = workOf(t, p.classes*p.classes)
	return []pulse.Fact{rowsOf(t, pulse.Float32, p.classes), rowsOf(t, pulse.Float32, p.classes*(p.classes+1))}, nil
}

func (p couple) Eval(c *pulse.Call) error {
	for row := range len(c.Out[0].Floats) / p.classes {
		work := rowAt(c.Out[1], row)
		gradient, form := work[:p.classes], work[p.classes:]
		p.fillForm(form, rowAt(c.In[0], row))
		minimise(rowAt(c.Out[0], row), form, gradient)
	}
	return nil
}

// fillForm writes the quadratic form that measures how far probabilities are from those of the pairs.
func (p couple) fillForm(form, pairs []float32) {
	const margin = 1e-7
	k := p.classes
	clear(form)
	for i := range k {
		for j := i + 1; j < k; j, pairs = j+1, pairs[1:] {
			wins := min(max(pairs[0], margin), 1-margin)
			loses := 1 - wins
			form[i*k+i] += loses * loses
			form[j*k+j] += wins * wins
			form[i*k+j], form[j*k+i] = -wins*loses, -wins*loses
		}
	}
}

// minimise finds the shares that sum to 1 and make the form least, by one coordinate at a time.
func minimise(shares, form, gradient []float32) {
	const maxRounds, enough = 100, 0.005
	k := len(shares)
	for i := range shares {
		shares[i] = 1 / float32(k)
	}
	for range maxRounds {
		var value, worst float32
		for i := range gradient {
			gradient[i] = 0
			for j, share := range shares {
				gradient[i] += form[i*k+j] * share
			}
			value += shares[i] * gradient[i]
		}
		for _, slope := range gradient {
			worst = max(worst, slope-value, value-slope)
		}
		if worst != worst {
			for i := range shares {
				shares[i] = worst
			}
			return
		} else if worst < enough/float32(k) {
			return
		}
		for i := range shares {
			line := form[i*k:][:k]
			step := (value - gradient[i]) / line[i]
			shares[i] += step
			total := 1 + step
			value = (value + step*(step*line[i]+2*gradient[i])) / total / total
			for j := range shares {
				gradient[j], shares[j] = (gradient[j]+step*line[j])/total, shares[j]/total
			}
		}
	}
}

// RadialSums gives weighted sums of exp(−gamma × the squared distance to each vector), plus offsets.
// vectors is [n, features] and weights [n, sums]. It takes each difference, and sums in float64, for
// the machines that a product would round too much. Its second output is working memory.
func RadialSums(gamma float32, vectors, weights *pulse.Tensor, offsets []float32) pulse.Op {
	text := fmt.Sprintf("RadialSums{%v, %s}", gamma, digest(pulse.MemoryOf(vectors), pulse.MemoryOf(weights), memory.As[byte](offsets)))
	return &radialSums{gamma: gamma, vectors: vectors, weights: weights, offsets: offsets, text: text}
}

type radialSums struct {
	onRows
	gamma            float32
	vectors, weights *pulse.Tensor
	offsets          []float32
	text             string
}

func (*radialSums) Name() string     { return "RadialSums" }
func (*radialSums) Outputs() int     { return 2 }
func (r *radialSums) String() string { return r.text }

func (r *radialSums) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := requireWidth(t, widthOf(r.vectors)); err != nil {
		return nil, err
	}
	t.Work = workOf(t, r.vectors.Len()+r.weights.Len())
	return []pulse.Fact{rowsOf(t, pulse.Float32, len(r.offsets)), rowsOf(t, pulse.Float64, len(r.offsets))}, nil
}

func (r *radialSums) Eval(c *pulse.Call) error {
	width := len(r.offsets)
	for row := range len(c.Out[0].Floats) / width {
		sums := memory.As[float64](c.Out[1].Ints[row*width:][:width])
		r.sum(sums, rowAt(c.In[0], row))
		for i, sum := range sums {
			c.Out[0].Floats[row*width+i] = float32(sum + float64(r.offsets[i]))
		}
	}
	return nil
}

func (r *radialSums) sum(sums []float64, x []float32) {
	// Below this, exp gives less than any float32.
	const vanishes = -104
	clear(sums)
	vectors, weights := r.vectors.Floats, r.weights.Floats
	for ; len(vectors) > 0; vectors, weights = vectors[len(x):], weights[len(sums):] {
		var distance float32
		for i, centre := range vectors[:len(x)] {
			distance += (x[i] - centre) * (x[i] - centre)
		}
		exponent := -r.gamma * distance
		if exponent < vanishes {
			continue
		}
		kernel := float32(math.Exp(float64(exponent)))
		for i, weight := range weights[:len(sums)] {
			sums[i] += float64(weight * kernel)
		}
	}
}
