package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/pulsed/pulsed/cmd/internal/chart"
	"github.com/pulsed/pulsed/internal/fault"
)

// A plotter keeps the results, to draw them once all are in.
type plotter struct {
	path    string
	reports []report
	served  []natsReport
}

func (p *plotter) add(r report)         { p.reports = append(p.reports, r) }
func (p *plotter) addNATS(r natsReport) { p.served = append(p.served, r) }

// measureAndDraw opens the picture, measures, and draws. The picture must not be one of the files to keep.
func (p *plotter) measureAndDraw(measure func() error, keep ...string) error {
	if p.path == "" || os.Getenv(serveVariable) != "" { // The service is given its parent's flags.
		return measure()
	}
	picture, err := chart.Create(p.path, keep...)
	if err != nil {
		return err
	}
	defer picture.Abort()
	if err := measure(); err != nil {
		return err
	}
	switch {
	case p.served != nil:
		return picture.Save(servedLatencies(p.served))
	case p.reports != nil:
		return picture.Save(latencies(p.reports))
	}
	return fault.New(fault.CannotSave, "there is no result to draw in %s", p.path)
}

func latencies(reports []report) *chart.Latencies {
	shared, series := nameSeries(reports)
	figure := &chart.Latencies{
		Title: reports[0].Model, Percentiles: []string{"p50", "p90", "p99", "p99.9", "max"},
		Meaning: shared + "Latency is the time for a pulse of all the streams on a core.",
	}
	for i, r := range reports {
		// No stream has its result before its batch is done, so latency is not the share of one.
		t, batch := r.PerPulse, float64((r.Streams+r.Cores-1)/r.Cores)
		if r.Paced != nil {
			t, batch = r.Paced.Latency, 1
			figure.Meaning = shared + "Latency runs from when a pulse was due until its batch was done."
		}
		figure.Trials = append(figure.Trials, chart.Trial{
			Series: series[i], Streams: r.Streams, PerStream: r.PerPulse.Mean,
			Nanoseconds: []float64{batch * t.P50, batch * t.P90, batch * t.P99, batch * t.P999, batch * t.Max},
		})
	}
	return figure
}

// nameSeries names each report by the settings in which the reports differ, and returns the rest once.
func nameSeries(reports []report) (shared string, series []string) {
	series = make([]string, len(reports))
	for _, setting := range []func(report) string{
		func(r report) string { return r.Kernels },
		func(r report) string { return fmt.Sprintf("pulse %d", r.Pulse) },
		func(r report) string { return fmt.Sprintf("cores %d", r.Cores) },
	} {
		values := map[string]bool{}
		for _, r := range reports {
			values[setting(r)] = true
		}
		if len(values) == 1 {
			shared += setting(reports[0]) + ", "
			continue
		}
		for i, r := range reports {
			series[i] = strings.TrimPrefix(series[i]+", "+setting(r), ", ")
		}
	}
	if shared != "" {
		shared = strings.TrimSuffix(shared, ", ") + ". "
	}
	return shared, series
}

func servedLatencies(reports []natsReport) *chart.Latencies {
	figure := &chart.Latencies{
		Title: reports[0].Model, Percentiles: []string{"p50", "p99", "max"},
		Meaning: "Through NATS. Latency runs from a chunk to its result.",
	}
	for _, r := range reports {
		figure.Trials = append(figure.Trials, chart.Trial{
			Series: r.Service, Streams: r.Streams, Nanoseconds: []float64{float64(r.P50), float64(r.P99), float64(r.Max)},
			Lossy: r.GaveUp || r.Gaps+r.Refusals+r.Unaccounted > 0,
		})
	}
	return figure
}
