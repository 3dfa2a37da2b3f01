package kernels

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

type productCase struct {
	segments   []int
	rows, cols int
	depthwise  bool
	// options has a bit each for bias, residual, slope and clamp, and two for Then.
	options int
	banded  bool
}

func (c productCase) has(option int) bool { return c.options>>option&1 == 1 }

func (c productCase) finish(f *fixture) Finish {
	finish := Finish{Clamp: c.has(3), Min: -0.5, Max: []float32{1.5, inf}[f.IntN(2)]}
	finish.Then = []Func{Identity, Identity, Sigmoid, Tanh}[c.options>>4&3]
	if c.has(0) {
		finish.Bias = f.floats(c.cols)
	}
	if c.has(2) {
		finish.Slope = f.floats(c.cols)
	}
	return finish
}

func bandedWeights(weights []float32, depth, cols int) {
	for i := range weights {
		if distance := i/cols - i%cols*depth/cols; distance < -3 || distance > 3 {
			weights[i] = 0
		}
	}
}

func (c productCase) check(f fence) {
	depth := 0
	for _, n := range c.segments {
		depth += n
	}
	weights, finish := f.floats(depth*c.cols), c.finish(f.fixture)
	for i := range weights {
		weights[i] /= float32(math.Sqrt(float64(depth)))
	}
	if c.banded {
		bandedWeights(weights, depth, c.cols)
	}
	m := PackMatrix(weights, c.segments, c.cols, finish)
	if c.depthwise {
		m = PackDepthwise(weights, depth, c.cols, finish)
	}

	inputs, src := make([]Rows, len(c.segments)), make([]*float32, c.rows*len(c.segments))
	for j, n := range c.segments {
		if c.depthwise {
			n = c.cols
		}
		inputs[j] = f.random(c.rows, n, 1)
		for r, address := range addresses(inputs[j], c.rows) {
			src[r*len(c.segments)+j] = address
		}
	}
	dst, residual := f.blank(c.rows, c.cols, 2), Rows{}
	if c.has(1) {
		residual = f.random(c.rows, c.cols, 3)
	}
	m.Apply(dst, src, residual, c.rows)
	if parts := min(2+c.cols%2, m.Panels()); parts > 1 {
		shared := f.blank(c.rows, c.cols, 2)
		for part := range parts {
			m.ApplyPart(shared, src, residual, c.rows, c.options, parts-1-part, parts)
		}
		expectSameBits(f.t, c, shared.Data, dst.Data)
	}

	expect(f.t, c, dst, c.cols, 1e-5, func(r, col int) (sum float64) {
		k := 0
		for j, n := range c.segments {
			for i := range n {
				if c.depthwise {
					i = col
				}
				sum += at(inputs[j], r, i) * float64(weights[k*c.cols+col])
				k++
			}
		}
		if c.has(1) {
			sum += at(residual, r, col)
		}
		return finished(finish, col, sum)
	})
	expectRepeatable(f.t, c, dst, c.rows, c.cols, func(dst Rows, r int) {
		m.Apply(dst, src[r*len(c.segments):], Rows{residual.Data[r*residual.Stride:], 0}, 1)
	})
}

func finished(finish Finish, col int, sum float64) float64 {
	if finish.Bias != nil {
		sum += float64(finish.Bias[col])
	}
	if finish.Slope != nil && sum < 0 {
		sum *= float64(finish.Slope[col])
	}
	if finish.Clamp {
		sum = min(max(sum, float64(finish.Min)), float64(finish.Max))
	}
	return unaryOracles[finish.Then](sum)
}

func TestMatrix(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for _, cols := range append([]int{20, 40}, edgeSizes...) {
			for _, segments := range [][]int{{1}, {2}, {7}, {1, 1, 1}, {16, 16}, {33, 2, 18}} {
				for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 19} {
					f.each(productCase{segments: segments, rows: rows, cols: cols, options: f.IntN(64)}.check)
				}
			}
		}
	})
}

func TestMatrixWithFewColumns(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for cols := 1; cols <= 4; cols++ {
			for _, n := range append([]int{1536}, edgeSizes...) {
				f.each(productCase{segments: []int{n}, rows: 7, cols: cols, options: f.IntN(64)}.check)
				f.each(productCase{segments: []int{n, 1, 70}, rows: 2, cols: cols, options: f.IntN(64)}.check)
			}
		}
	})
}

func TestMatrixInBlocks(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		f.each(productCase{segments: []int{5, 9}, rows: 601, cols: 72, options: 63}.check)
		f.each(productCase{segments: []int{700}, rows: 75, cols: 17, options: 1}.check)
		f.each(productCase{segments: []int{cacheBytes / 4 / 128, 7}, rows: 13, cols: 128, options: 2}.check)
	})
}

func TestBandedMatrix(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for _, cols := range []int{24, 32, 64, 80, 257} {
			f.each(productCase{segments: []int{257}, rows: 9, cols: cols, banded: true, options: f.IntN(64)}.check)
			f.each(productCase{segments: []int{50, 3, 77}, rows: 5, cols: cols, banded: true, options: f.IntN(64)}.check)
		}
		weights := f.floats(257 * 80)
		dense := PackMatrix(weights, []int{257}, 80, Finish{})
		bandedWeights(weights, 257, 80)
		assert.Equal(t, 4*len(weights), dense.Bytes())
		assert.Less(t, PackMatrix(weights, []int{257}, 80, Finish{}).Bytes(), dense.Bytes()/3)

		bias, dst := f.floats(80), make([]float32, 80)
		PackMatrix(make([]float32, 257*80), []int{257}, 80, Finish{Bias: bias}).Apply(Rows{dst, 0}, []*float32{&f.floats(257)[0]}, Rows{}, 1)
		assert.Equal(t, bias, dst, "a matrix of zeros")
	})
}

func TestBandedMatrixSpreadsNaN(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		weights := f.floats(257 * 80)
		bandedWeights(weights, 257, 80)
		src, dst := Rows{f.floats(3 * 257), 257}, Rows{make([]float32, 3*80), 80}
		src.Data[0], src.Data[2*257+200] = nan, -inf
		PackMatrix(weights, []int{257}, 80, Finish{}).Apply(dst, addresses(src, 3), Rows{}, 3)
		expect(t, "banded", dst, 80, 1e-5, func(r, c int) (sum float64) {
			for k := range 257 {
				sum += at(src, r, k) * float64(weights[k*80+c])
			}
			return sum
		})
	})
}

func TestMatrixInOrderHasTheBitsOfThePlainSum(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for _, cols := range []int{17, 20, 65, 80, 258} {
			weights, src, dst := f.floats(100*cols), Rows{f.floats(9 * 100), 100}, Rows{make([]float32, 9*cols), cols}
			PackInOrder(weights, []int{100}, cols, Finish{}).Apply(dst, addresses(src, 9), Rows{}, 9)
			expect(t, cols, dst, cols, 0, func(r, c int) (sum float64) {
				for k := range 100 {
					sum = float64(float32(sum + at(src, r, k)*float64(weights[k*cols+c])))
				}
				return sum
			})
		}
	})
}

func TestDepthwise(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for _, cols := range edgeSizes {
			for _, taps := range []int{1, 3, 9} {
				for _, rows := range []int{1, 4, 11} {
					f.each(productCase{segments: slices.Repeat([]int{1}, taps), rows: rows, cols: cols, depthwise: true, options: f.IntN(64)}.check)
				}
			}
		}
	})
}

func TestMatrixKeepsNonFiniteValues(t *testing.T) {
	inEveryTier(t, func(t *testing.T, _ *fixture) {
		for _, cols := range edgeSizes {
			for _, depth := range []int{1, 33} {
				ones := slices.Repeat([]float32{1}, depth*cols)
				m := PackMatrix(ones, []int{depth}, cols, Finish{Slope: ones, Clamp: true, Min: -1, Max: inf})
				src, dst := Rows{make([]float32, 3*depth), depth}, Rows{make([]float32, 3*cols), cols}
				src.Data[depth-1], src.Data[2*depth-1], src.Data[3*depth-1] = nan, inf, -inf
				m.Apply(dst, addresses(src, 3), Rows{}, 3)
				expect(t, cols, dst, cols, 0, func(r, _ int) float64 { return float64([]float32{nan, inf, -1}[r]) })
			}
		}
	})
}
