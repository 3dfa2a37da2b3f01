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
	rounds := 1 << 15
	var best float64
	for begun := time.Now(); time.Since(begun) < 30*time.Millisecond || best == 0; {
		start, perRound := time.Now(), peakChains
		if active.routines == nil {
			runtime.KeepAlive(peakGo(rounds, 0.5) > 0)
		} else {
			call(active.peak, unsafe.Pointer(&rounds))
			perRound *= active.lanes
		}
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
func peakGo(rounds int, x float32) float32 {
	var a, b, c, d, e, f, g, h, i, j, k, l float32 = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	for range rounds {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	return a + b + c + d + e + f + g + h + i + j + k + l
}
