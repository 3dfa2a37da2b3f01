package kernels

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomProduct(depth, cols int) IntProduct {
	p := IntProduct{Weights: make([]byte, depth*cols), Cols: cols, InputZero: -128}
	p.Result = Rescale{Rounding: RoundTwice, Scales: []float64{0.001}, Zero: -128}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.Weights)
	return p
}

type intShape struct {
	kind                   string
	rows, taps, each, cols int
}

func (c intShape) prepare() (run func()) {
	p := randomProduct(c.taps*c.each, c.cols)
	switch c.kind {
	case "int16":
		p.Input, p.InputZero, p.Result.Type, p.Result.Rounding = Int16, 0, Int16, RoundOnce
	case "dynamic", "float":
		p.Input, p.KeepFloat, p.Result.Type = Float32, c.kind == "float", Float32
	}
	m := PackIntMatrix(p, slices.Repeat([]int{c.each}, c.taps))
	if c.kind == "depthwise" {
		m = PackIntDepthwise(p, c.taps)
	}
	src, table := noise(c.rows+c.taps, c.each).bytes().Data, []*byte(nil)
	for i := range c.rows * c.taps {
		table = append(table, &src[(i/c.taps+i%c.taps)*c.each*p.Input.Size()])
	}
	dst, scratch := ByteRows{noise(c.rows, c.cols).bytes().Data, c.cols * p.Result.Type.Size()}, make([]byte, m.Scratch())
	return func() { m.Apply(dst, table, Rows{}, c.rows, scratch) }
}

func BenchmarkIntMatrix(b *testing.B) {
	for _, c := range []intShape{
		{"int8", 1, 1, 64, 64}, {"int8", 1, 1, 640, 128}, {"int8", 1, 5, 64, 1}, {"int8", 125, 1, 64, 64}, {"int8", 125, 10, 4, 64},
		{"int8", 256, 1, 512, 512}, {"int8", 64, 1, 1024, 1024}, {"int8", 256, 1, 2048, 2048},
		{"depthwise", 1, 21, 64, 64}, {"depthwise", 125, 9, 64, 64}, {"int16", 125, 1, 64, 64},
		{"dynamic", 1, 3, 32, 32}, {"dynamic", 125, 1, 64, 64}, {"dynamic", 125, 10, 4, 64}, {"dynamic", 16, 1, 512, 512}, {"float", 1, 3, 32, 32}, {"float", 16, 1, 512, 512},
	} {
		name, work := fmt.Sprintf("%s-%dx%dx%dx%d", c.kind, c.rows, c.taps, c.each, c.cols), c.rows*c.taps*c.each*c.cols
		if c.kind == "depthwise" {
			work /= c.each
		}
		eachIntTier(func(tierName string, each tier) { measureIn(b, name, tierName, each, IntPeak, work, c.prepare) })
	}
}

func BenchmarkPackIntMatrix(b *testing.B) {
	for _, transposed := range []bool{false, true} {
		measure(b, fmt.Sprint("2MB-transposed=", transposed), 0, func() func() {
			p := randomProduct(1024, 2048)
			p.Transposed = transposed
			return func() { PackIntMatrix(p, []int{1024}) }
		})
	}
}
