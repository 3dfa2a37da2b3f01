package main

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

type timing struct {
	Nanoseconds float64 `json:"ns"`
}

// timeCalls returns the median time of a call, after one that warms the caches.
func timeCalls(duration time.Duration, call func()) timing {
	call()
	var times []time.Duration
	for start := time.Now(); len(times) < 3 || time.Since(start) < duration; {
		before := time.Now()
		call()
		times = append(times, time.Since(before))
	}
	slices.Sort(times)
	return timing{float64(times[len(times)/2])}
}

func timeProduct(rows, depth, cols int, duration time.Duration) timing {
	matrix := kernels.PackMatrix(noise(depth*cols), []int{depth}, cols, kernels.Finish{})
	in, addresses := noise(rows*depth), make([]*float32, rows)
	for r := range addresses {
		addresses[r] = &in[r*depth]
	}
	out := kernels.Rows{Data: make([]float32, rows*cols), Stride: cols}
	return timeCalls(duration, func() { matrix.Apply(out, addresses, kernels.Rows{}, rows) })
}

// timeIntProduct goes from int8 to int8, with the rescaling of a TFLite convolution.
func timeIntProduct(rows, depth, cols int, duration time.Duration) timing {
	matrix := kernels.PackIntMatrix(kernels.IntProduct{
		Weights: memory.As[byte](noise(depth * cols)), Cols: cols, Input: kernels.Int8, InputZero: -3,
		Result: kernels.Rescale{Type: kernels.Int8, Scales: []float64{0.0003}, Rounding: kernels.RoundTwice},
	}, []int{depth})
	in, addresses := memory.As[byte](noise(rows*depth)), make([]*byte, rows)
	for r := range addresses {
		addresses[r] = &in[r*depth]
	}
	out, scratch := kernels.ByteRows{Data: make([]byte, rows*cols), Stride: cols}, make([]byte, matrix.Scratch())
	return timeCalls(duration, func() { matrix.Apply(out, addresses, kernels.Rows{}, rows, scratch) })
}

// timeRead times one pass over so many bytes. It takes the faster of the standard library's vector
// search and a product of one row, so that a slow kernel of ours cannot raise the floor.
func timeRead(size int, duration time.Duration) timing {
	const cols = 256
	data, depth := bytes.Repeat([]byte{1}, size), size/4/cols+1
	search := timeCalls(duration/2, func() { runtime.KeepAlive(bytes.IndexByte(data, 0)) })
	return timing{min(search.Nanoseconds, timeProduct(1, depth, cols, duration/2).Nanoseconds)}
}

func noise(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = rand.Float32() - 0.5
	}
	return values
}
