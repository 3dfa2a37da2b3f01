package kernels

import (
	"runtime"
	"time"
	"unsafe"
)

// peakChains is how many independent sums the peak loop keeps, enough to fill two FMA units.
const peakChains = 12

// Peak measures this core's multiply-adds per second in the current tier. It takes about 30 ms.
func Peak() float64 {
	if active.routines == nil {
		return bestRate(peakChains, func(rounds int) { runtime.KeepAlive(peakGo[float32](rounds, 0.5) > 0) })
	}
	return bestRate(peakChains*active.lanes, func(rounds int) { call(active.peak, unsafe.Pointer(&rounds)) })
}

// IntPeak is Peak for the instructions with which IntTier multiplies bytes exactly.
func IntPeak() float64 {
	if active.routines == nil {
		return bestRate(peakChains, func(rounds int) { runtime.KeepAlive(peakGo[int32](rounds, 3) > 0) })
	}
	m := byteMethod()
	return bestRate(peakChains*active.lanes*m.group(), func(rounds int) { call(active.intPeak[m], unsafe.Pointer(&rounds)) })
}

func bestRate(perRound int, run func(rounds int)) (best float64) {
	rounds := 1 << 15
	for begun := time.Now(); time.Since(begun) < 30*time.Millisecond || best == 0; {
		start := time.Now()
		run(rounds)
		elapsed := time.Since(start)
		if elapsed < 200*time.Microsecond { // Too brief for the clock.
			rounds *= 2
			continue
		}
		best = max(best, float64(rounds)*float64(perRound)/elapsed.Seconds())
	}
	return best
}

//go:noinline
func peakGo[T float32 | int32](rounds int, x T) T {
	var a, b, c, d, e, f, g, h, i, j, k, l T = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	for range rounds {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	return a + b + c + d + e + f + g + h + i + j + k + l
}
