package bench

import (
	"math"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Result is one measurement. docs/performance.md describes its fields.
type Result struct {
	Model   string `json:"model"`
	Kernels string `json:"kernels"`
	Pulse   int    `json:"pulse"`
	Streams int    `json:"streams"`
	Cores   int    `json:"cores"`

	// PerPulse is the time for one pulse of one stream on one core: a batch's time over its streams.
	PerPulse Times `json:"ns_per_pulse"`
	// PulsesPerSample is above 1 if pulses were too brief to be timed singly.
	PulsesPerSample int `json:"pulses_per_sample"`
	// Pulses, OutputRows, Allocs and PulsesPerSecond are totals over all streams.
	Pulses          int64   `json:"pulses"`
	OutputRows      int64   `json:"output_rows"`
	Allocs          uint64  `json:"allocs"`
	PulsesPerSecond float64 `json:"pulses_per_second"`
	AllocsPerPulse  float64 `json:"allocs_per_pulse"`
	StateBytes      int     `json:"state_bytes"`

	// RealTimeFactor is the mean time of a pulse over the time that its signal lasts, and
	// StreamsPerCore its inverse. Both are 0 if the input's rate is not known.
	RealTimeFactor float64 `json:"real_time_factor,omitempty"`
	StreamsPerCore float64 `json:"streams_per_core,omitempty"`

	// Paced is set by a real-time run.
	Paced *Paced `json:"realtime,omitempty"`
}

// Paced tells how well a real-time run kept up.
type Paced struct {
	// Latency runs from when a pulse was due until its whole batch was done.
	Latency Times `json:"latency_ns"`
	// Late counts the pulses that were not done when the next was due.
	Late int64 `json:"late"`
}

// Times summarises durations, in nanoseconds. Quantiles are exact to three digits.
type Times struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

// A histogram counts sixteenths of a nanosecond, since a pulse's share of a batch may be tiny.
type histogram struct{ *hdrhistogram.Histogram }

const (
	ticksPerNanosecond = 16
	maxTicks           = ticksPerNanosecond * int64(time.Hour)
)

func newHistogram() histogram { return histogram{hdrhistogram.New(1, maxTicks, 3)} }

// record counts one sample, which is the time of so many pulses.
func (h histogram) record(elapsed time.Duration, pulses int) {
	_ = h.RecordValue(min(ticksPerNanosecond*int64(elapsed)/int64(pulses), maxTicks)) // It is in range.
}

func (h histogram) times() Times {
	at := func(percent float64) float64 { return float64(h.ValueAtPercentile(percent)) / ticksPerNanosecond }
	return Times{
		Mean: math.Round(h.Mean()) / ticksPerNanosecond,
		P50:  at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: float64(h.Max()) / ticksPerNanosecond,
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
