package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// intCase is a product with its input.
type intCase struct {
	IntProduct
	segments    []int
	depthwise   bool
	rows, depth int
	// inputs has the rows of each segment.
	inputs []ByteRows
}

func (c *intCase) String() string {
	return fmt.Sprintf("%d rows of type %d in %v (depthwise %v, float %v) by %d columns with %d zeros, to type %d by rounding %d",
		c.rows, c.Input, c.segments, c.depthwise, c.KeepFloat, c.Cols, len(c.WeightZeros), c.Result.Type, c.Result.Rounding)
}

func (f fence) intCase(input Element, depthwise bool, rows int, segments []int, cols int) *intCase {
	c := &intCase{segments: segments, depthwise: depthwise, rows: rows}
	if depthwise {
		c.segments, c.depth = slices.Repeat([]int{cols}, len(segments)), len(segments)
	}
	for _, n := range c.segments {
		c.inputs = append(c.inputs, f.elements(input, rows, n, 1))
		if !depthwise {
			c.depth += n
		}
	}
	c.IntProduct = IntProduct{WeightType: oneOf(f.fixture, Int8, Int8, Uint8), Transposed: f.IntN(2) == 0, Cols: cols, Input: input}
	c.Weights = f.elements(c.WeightType, 1, c.depth*cols, 0).Data
	for range oneOf(f.fixture, 0, 0, 1, cols) {
		c.WeightZeros = append(c.WeightZeros, f.integer(c.WeightType))
	}
	if input != Float32 {
		c.InputZero = oneOf(f.fixture, 0, f.integer(input))
		for range oneOf(f.fixture, 0, cols, cols) {
			c.Bias = append(c.Bias, f.Int64N(20001)-10000)
		}
	}
	return c
}

func (c *intCase) weight(k, col int) int64 {
	i := k*c.Cols + col
	if c.Transposed {
		i = col*c.depth + k
	}
	return int64(c.WeightType.get(c.Weights, i) - perColumn(c.WeightZeros, col))
}

// eachTerm visits the place of each input that a column reads, with its weight.
func (c *intCase) eachTerm(col int, visit func(in ByteRows, i int, weight int64)) {
	k := 0
	for j, n := range c.segments {
		if c.depthwise {
			visit(c.inputs[j], col, c.weight(j, col))
			continue
		}
		for i := range n {
			visit(c.inputs[j], i, c.weight(k, col))
			k++
		}
	}
}

func (c *intCase) sum(row, col int) int64 {
	sum := perColumn(c.Bias, col)
	c.eachTerm(col, func(in ByteRows, i int, weight int64) {
		sum += (valueAt(c.Input, in, row, i) - int64(c.InputZero)) * weight
	})
	if c.Input.Size() == 1 {
		return int64(int32(sum))
	}
	return sum
}

func (c *intCase) pack() *IntMatrix {
	if c.depthwise {
		return PackIntDepthwise(c.IntProduct, c.depth)
	}
	m := PackIntMatrix(c.IntProduct, c.segments)
	m.SkipZeros()
	return m
}

func (c *intCase) table() (table []*byte) {
	for r := range c.rows {
		for _, in := range c.inputs {
			table = append(table, &in.Data[r*in.Stride])
		}
	}
	return table
}

// run gives the kernel a scratch full of NaN, which ends at an unreadable page.
func (c *intCase) run(f fence, residual Rows) ByteRows {
	m, size := c.pack(), c.Result.Type.Size()
	dst, scratch := f.blankBytes(c.rows, c.Cols*size, 4), f.blankBytes(1, m.Scratch()+f.IntN(3), 0).Data
	for i := range scratch {
		scratch[i] = 0xff
	}
	m.Apply(dst, c.table(), residual, c.rows, scratch)
	if parts := min(2+c.Cols%2, m.Panels()); parts > 1 {
		shared := f.blankBytes(c.rows, c.Cols*size, 4)
		if c.rows%2 == 0 {
			m.Precede(m)
		}
		for part := range parts {
			m.ApplyPart(shared, c.table(), residual, c.rows, scratch, new(IntPart), parts-1-part, parts)
		}
		require.Equal(f.t, dst.Data, shared.Data, "in %d parts: %v", parts, c)
	}
	return dst
}

func (c *intCase) check(f fence) {
	f.t.Helper()
	expectIntegers(f.t, c, c.Result.Type, c.run(f, Rows{}), c.rows, c.Cols, func(row, col int) int64 {
		return wantStored(wantScaled(c.sum(row, col), perColumn(c.Result.Scales, col), c.Result.Rounding), c.Result)
	})
}

// eachShape visits every edge size of columns and of segments, and every height of tile and block.
func (f *fixture) eachShape(visit func(rows int, segments []int, cols int)) {
	for i, n := range edgeSizes {
		visit(1+i%9, []int{oneOf(f, edgeSizes[:12]...), 1 + i%3}, n)
		visit(1+f.IntN(3), []int{n, oneOf(f, 1, 2, 3, 6), n}[:1+i%3], oneOf(f, 1, 2, 5, 17, 33))
	}
	visit(3, []int{80}, 20)
	for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 103} {
		visit(rows, []int{5, 4}, 7*active.lanes)
	}
}

func TestIntSumsAreExact(t *testing.T) {
	inEveryIntTier(t, func(_ *testing.T, f *fixture) {
		for _, depthwise := range []bool{false, true} {
			f.eachShape(func(rows int, segments []int, cols int) {
				inputs := []Element{Int8, Uint8, Int16, oneOf(f, Int8, Uint16)}
				f.Shuffle(len(inputs), func(i, j int) { inputs[i], inputs[j] = inputs[j], inputs[i] })
				for range 2 {
					f.each(func(f fence) {
						c := f.intCase(inputs[0], depthwise, rows, segments, cols)
						c.Result, inputs = Rescale{Type: Int32}, inputs[1:]
						c.check(f)
					})
				}
			})
		}
	})
}

func TestManyRowsShareWidenedWeights(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		for i, input := range []Element{Int8, Int16, Uint8} {
			f.each(func(f fence) {
				c := f.intCase(input, false, []int{minWidenedRows, 41, 103}[i], []int{1100, 7}, 61+i)
				// So many 16-bit inputs are summed in parts.
				c.Result, c.WeightType, c.WeightZeros = Rescale{Type: Int32}, Int8, map[Element][]int32{Uint8: {-3}}[input]
				c.check(f)
				inWords := active.routines != nil && (input == Int16 || !active.dot)
				assert.Equal(t, inWords && active.lanes < 16, c.pack().widenedBytes > 0, c)
			})
		}
	})
}

// The greatest products saturate any sum of 16 bits, and with 16-bit inputs overflow one of 32.
func TestIntSumsOfExtremes(t *testing.T) {
	inEveryIntTier(t, func(_ *testing.T, f *fixture) {
		for _, input := range []Element{Int8, Uint8, Int16, Uint16} {
			low, high := input.limits()
			for i, x := range []int32{low, high, low, high} {
				for _, taps := range []int{1, 256, 300} {
					f := fence{f, true}
					c := f.intCase(input, taps > 1, 1, []int{1100}, 18)
					if taps > 1 {
						c.segments, c.inputs, c.depth = slices.Repeat(c.segments, taps), slices.Repeat(c.inputs, taps), taps
					}
					c.WeightType, c.WeightZeros, c.Weights = Int8, nil, slices.Repeat([]byte{0x7f + byte(i/2)}, c.depth*c.Cols)
					if taps > 1 {
						c.WeightZeros = []int32{255*int32(i/2) - 128}
					}
					for k := range c.segments[0] {
						input.set(c.inputs[0].Data, k, x)
					}
					c.Result = Rescale{Type: Int32, Rounding: RoundAway, Scales: []float64{1 / float64(input.Size()*input.Size()*input.Size())}}
					c.check(f)
				}
			}
			f.each(func(fence) {}) // It releases the pages.
		}
	})
}

func TestIntResultsRoundAsSpecified(t *testing.T) {
	inEveryIntTier(t, func(_ *testing.T, f *fixture) {
		for _, rounding := range []Rounding{RoundTwice, RoundTwice, RoundTwice, RoundOnce, RoundAway, RoundEven} {
			for _, to := range []Element{Int8, Uint8, Int16, Uint16, Int32} {
				for _, cols := range []int{3, active.lanes, 5*active.lanes + 1} {
					f.each(func(f fence) {
						// With no weights to speak of, sums lie close to the bias, and often on a half.
						size := oneOf[int64](f.fixture, 1<<5, 1<<9, 1<<17, 1<<29-300, 1<<29, math.MaxInt32-300)
						c := f.intCase(oneOf(f.fixture, Int8, Int8, Int16), false, 6, []int{1}, cols)
						c.WeightType, c.WeightZeros, c.Weights, c.Bias = Int8, nil, slices.Repeat([]byte{1}, cols), nil
						for range cols {
							c.Bias = append(c.Bias, oneOf(f.fixture, size, -size, f.Int64N(2*size)-size))
						}
						c.Result = f.rescale(to, rounding, float64(size), oneOf(f.fixture, 1, cols))
						c.check(f)
					})
				}
			}
		}
	})
}

// A single row of bytes has routines of its own.
func TestOneRowOfBytes(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		planned := 0
		for i, cols := range slices.Concat(edgeSizes, edgeSizes[9:], edgeSizes[9:], edgeSizes[9:]) {
			f.each(func(f fence) {
				c := f.intCase(oneOf(f.fixture, Int8, Uint8), f.atEnd == (i%2 == 0), 1, []int{8, 40, 16}[:1+i%3], cols)
				if !c.depthwise {
					c.WeightType, c.WeightZeros = Int8, nil
				}
				c.Result = f.rescale(oneOf(f.fixture, Int8, Uint8), oneOf(f.fixture, RoundTwice, RoundTwice, RoundAway, RoundAway, RoundEven), 2e4, oneOf(f.fixture, 1, cols))
				c.check(f)
				planned += min(len(c.pack().oneRow), 1)
			})
		}
		assert.Equal(t, active.routines != nil, planned > 50, planned)
	})
}

func (f *fixture) floatResult(c *intCase) {
	c.Result = Rescale{Type: Float32}
	for range c.Cols {
		c.Result.Scales = append(c.Result.Scales, float64(f.Float32()+0.5)/256)
	}
	c.Finish = Finish{
		Bias: oneOf(f, nil, f.floats(c.Cols)), Slope: oneOf(f, nil, nil, f.floats(c.Cols)),
		Clamp: f.IntN(2) == 0, Min: -0.5, Max: oneOf(f, 3, inf), Then: oneOf(f, Identity, Neg),
	}
}

// finished applies the case's Finish to a sum that has been scaled.
func (c *intCase) finished(x float64, residual Rows, row, col int) float64 {
	x += float64(perColumn(c.Finish.Bias, col))
	if residual.Data != nil {
		x += at(residual, row, col)
	}
	if c.Finish.Slope != nil && x < 0 {
		x *= float64(c.Finish.Slope[col])
	}
	if c.Finish.Clamp {
		x = min(max(x, float64(c.Finish.Min)), float64(c.Finish.Max))
	}
	if c.Finish.Then == Neg {
		return -x
	}
	return x
}

func TestIntProductsWithFloatResults(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		f.eachShape(func(rows int, segments []int, cols int) {
			f.each(func(f fence) {
				c := f.intCase(oneOf(f.fixture, Int8, Int16, Float32, Float32, Float32), f.IntN(3) == 0, rows, segments, cols)
				f.floatResult(c)
				c.KeepFloat = true
				residual := oneOf(f.fixture, Rows{}, f.random(rows, cols, 2))
				got := c.run(f, residual)
				for r := range rows {
					for col := range cols {
						var sum, size float64
						if c.Input != Float32 {
							sum = float64(c.sum(r, col))
							size = math.Abs(sum)
						} else {
							c.eachTerm(col, func(in ByteRows, i int, weight int64) {
								term := at(in.floats(), r, i) * float64(weight)
								sum, size = sum+term, size+math.Abs(term)
							})
						}
						scale := c.Result.Scales[col]
						if want := c.finished(sum*scale, residual, r, col); !(math.Abs(at(got.floats(), r, col)-want) <= 1e-6*(4+size*scale)) {
							t.Fatalf("%v: row %d, column %d is %v, want %v", c, r, col, at(got.floats(), r, col), want)
						}
					}
				}
				if residual.Data == nil {
					m, table := c.pack(), c.table()
					scratch := make([]byte, m.Scratch())
					expectRepeatable(t, c, got.floats(), rows, cols, func(dst Rows, r int) {
						m.Apply(dst.bytes(), table[r*len(c.segments):], Rows{}, 1, scratch)
					})
				}
			})
		})
	})
}

func TestRowsOfFloatsGetScalesOfTheirOwn(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		tested := active
		f.eachShape(func(rows int, segments []int, cols int) {
			f.each(func(f fence) {
				c := f.intCase(Float32, false, rows, segments, cols)
				f.floatResult(c)
				c.Finish = Finish{}
				steps := make([]float64, rows)
				for r := range rows {
					gain, shift := oneOf[float32](f.fixture, 1, 1, 0, 1e-20, 1e20), oneOf[float32](f.fixture, 0, 2, -2)
					steps[r] = 4 * float64(gain) / 255
					for j, n := range segments {
						row := c.inputs[j].floats().row(r, n)
						for i := range row {
							row[i] = gain * (row[i] + shift)
						}
					}
				}
				got := c.run(f, Rows{}).floats()
				active = goTier
				twin := c.run(f, Rows{}).floats()
				active = tested
				expectSameBits(t, c, got.Data, twin.Data)
				for r := range rows {
					var want, slack float64
					c.eachTerm(cols-1, func(in ByteRows, i int, weight int64) {
						want, slack = want+at(in.floats(), r, i)*float64(weight), slack+0.51*steps[r]*math.Abs(float64(weight))
					})
					require.InDelta(t, want, at(got, r, cols-1)/c.Result.Scales[cols-1], slack, c)
				}
			})
		})
	})
}

func TestARowThatIsNotFiniteSpoilsOnlyItself(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		for _, bad := range []float32{nan, -nan, inf, -inf} {
			for _, place := range []int{0, 7, 20} {
				f.each(func(f fence) {
					c := f.intCase(Float32, false, 3, []int{21}, 19)
					f.floatResult(c)
					c.inputs[0].floats().row(1, 21)[place] = bad
					got := c.run(f, Rows{}).floats()
					for r := range c.rows {
						for _, x := range got.row(r, c.Cols) {
							require.Equal(t, r == 1, math.IsNaN(float64(x)), "%v in row %d", x, r)
						}
					}
				})
			}
		}
	})
}

func TestIntWeightsStayBytes(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, _ *fixture) {
		for _, p := range []IntProduct{{Input: Int8}, {Input: Int16}, {Input: Float32}, {Input: Float32, KeepFloat: true}} {
			p.Weights, p.Cols, p.Result = make([]byte, 64*128), 128, Rescale{Type: Float32, Scales: []float64{1}}
			assert.Equal(t, len(p.Weights), PackIntMatrix(p, []int{64}).Bytes())
			assert.Equal(t, len(p.Weights), PackIntDepthwise(p, 64).Bytes())
		}
	})
}

func TestIntCallsDoNotAllocateAndCheckTheirSlices(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		const n = 32
		q, toBytes := Quantization{Int8, 0.5, 1}, Rescale{Rounding: RoundTwice, Scales: []float64{0.01}}
		p := IntProduct{Weights: make([]byte, n*n), Cols: n, WeightZeros: []int32{3}, Result: toBytes}
		dense, depthwise := PackIntMatrix(p, []int{n}), PackIntDepthwise(p, 1)
		p.Input, p.Result.Type, p.Finish = Float32, Float32, Finish{Clamp: true, Then: Tanh}
		dynamic, adder := PackIntMatrix(p, []int{n}), NewAdder(Addition{A: q, B: q, Result: q, Rounding: RoundTwice})
		requantizer, table := NewRequantizer(Int8, 0, toBytes), []*byte{&Rows{Data: f.floats(n)}.bytes().Data[0]}
		scratch := make([]byte, max(dense.Scratch(), depthwise.Scratch(), dynamic.Scratch()))
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			var first, second [n]float32 // These move to the heap if any argument escapes.
			floats := Rows{Data: second[:]}
			dst, src := Rows{Data: first[:]}.bytes(), floats.bytes()
			dense.Apply(dst, table, Rows{}, 1, scratch)
			depthwise.Apply(dst, table, Rows{}, 1, scratch)
			dynamic.Apply(dst, table, floats, 1, scratch)
			Quantize(dst, floats, q, RoundEven, 1, n)
			Dequantize(floats, dst, q, 1, n)
			adder.Apply(dst, src, src, 1, n)
			requantizer.Apply(dst, src, 1, n)
			MaxOfTaps(Int8, dst, table, 1, 1, n)
		}))

		short, long := ByteRows{make([]byte, n-1), n}, ByteRows{make([]byte, 2*n), n}
		assert.Panics(t, func() { dense.Apply(short, table, Rows{}, 1, scratch) })
		assert.Panics(t, func() { dense.Apply(long, table, Rows{}, 2, scratch) })
		assert.Panics(t, func() { dense.Apply(long, table, Rows{}, 1, make([]byte, dense.Scratch()-1)) })
		assert.Panics(t, func() { adder.Apply(long, long, short, 1, n) })
		assert.Panics(t, func() { Quantize(short, Rows{f.floats(n), n}, q, RoundEven, 1, n) })
		assert.Panics(t, func() { MaxOfTaps(Int8, long, table, 2, 1, n) })
	})
}

func TestOneRowSkipsItsZeros(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, f *fixture) {
		shapes := [][]int{{64}, {128}, {8, 40, 16}, {72, 8}, {maxSkippingDepth}}
		for i, cols := range []int{64, 80, 100, 128, 64, 640, 192, 189, 112, 64} {
			for _, percent := range []int{0, 3, 50, 97, 100} {
				f.each(func(f fence) {
					c := f.intCase(oneOf(f.fixture, Int8, Uint8), false, 1, shapes[i%len(shapes)], cols)
					c.WeightType, c.WeightZeros = Int8, nil
					c.InputZero, _ = c.Input.limits()
					for j, n := range c.segments {
						for k := range n {
							value := c.InputZero
							if f.IntN(100) >= percent { // With no zero at all, the lists are full.
								value += 1 + f.Int32N(255)
							}
							c.Input.set(c.inputs[j].Data, k, value)
						}
					}
					c.Result = Rescale{Type: Int8, Rounding: RoundTwice, Scales: []float64{1 / (200 * math.Sqrt(float64(c.depth*(101-percent))/100))}}
					c.check(f)
					if m := c.pack(); cols%16 == 0 {
						assert.Equal(t, active.dot && !onARM, m.skipped() != nil, c)
					}
				})
			}
		}
	})
}

// Every sum of a range meets every way in which the two roundings can tie.
func TestRoundingTwiceAtEverySum(t *testing.T) {
	inEveryIntTier(t, func(_ *testing.T, f *fixture) {
		for _, scale := range []float64{0.125, 0.1875, 0.2, 1.0 / 32, 0.013} {
			for _, rows := range []int{1, 2} {
				f.each(func(f fence) {
					const cols = 1024
					c := f.intCase(Int8, false, rows, []int{8}, cols)
					c.WeightType, c.WeightZeros, c.Weights, c.Bias = Int8, nil, make([]byte, 8*cols), nil
					for sum := range cols {
						c.Bias = append(c.Bias, int64(sum-cols/2))
					}
					c.Result = Rescale{Type: Int8, Rounding: RoundTwice, Scales: []float64{scale}}
					c.check(f)
				})
			}
		}
	})
}
