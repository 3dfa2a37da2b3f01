package bench

import (
	"sync"
	"time"
)

// clockCost returns the nanoseconds that one reading of the clock takes.
var clockCost = sync.OnceValue(func() float64 {
	costs := make([]float64, 9)
	for i := range costs {
		start, readings := time.Now(), 1
		for time.Since(start) < 200*time.Microsecond {
			readings++
		}
		costs[i] = float64(time.Since(start)) / float64(readings)
	}
	return median(costs)
})

// clockStep returns the least time that the clock can tell apart. On Windows it far exceeds the cost.
var clockStep = sync.OnceValue(func() time.Duration {
	step := time.Hour
	for range 16 {
		start, elapsed := time.Now(), time.Duration(0)
		for elapsed == 0 {
			elapsed = time.Since(start)
		}
		step = min(step, elapsed)
	}
	return step
})

// pulsesPerSample returns how many pulses to time together, so that the clock adds under 2%.
func pulsesPerSample(pulse time.Duration) int {
	return int(50*max(clockStep(), time.Duration(clockCost()))/max(pulse, 1)) + 1
}
