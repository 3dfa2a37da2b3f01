// Package verify checks that a model's streamed output is its whole-sequence output.
package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// Agreement says how closely one output's streams follow the whole sequence.
type Agreement struct {
	Output string
	// Steps counts the rows, or the events of an Events output.
	Steps int
	Type  pulse.DType
	Rule  Rule
	// Error is the worst element's, and Tolerance the most that the rule lets it be.
	Error, Tolerance float64
	// NonFinite counts the NaN and infinite values, on which both agree.
	NonFinite int
}

// Sizes returns pulse sizes that cut a signal of so many steps in unlike ways.
func Sizes(model *pulse.Model, steps int) []int {
	sizes := []int{1, 13, model.Hop(), 500, max(steps, 1)}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// Check streams the time-major rows of each input through model, which was compiled from g, at each
// pulse size. Every output must have the length of the whole sequence's, meet its Rule against
// it, and be bit-identical across the sizes. Otherwise the error names the first node that differs.
func Check(ctx context.Context, g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor, sizes []int) ([]Agreement, error) {
	agreements, found, err := compare(ctx, g, model, rows, sizes)
	if err != nil || found == nil {
		return agreements, err
	}
	culprit, err := locate(ctx, g, rows, found)
	if err != nil {
		return nil, err
	}
	return nil, fault.New(fault.Mismatch, "output %q %s; %s; unless that is a custom operator, please report this with the model",
		g.Outputs()[found.output].Name, found.text, culprit)
}

// A difference is the first way in which an output fails.
type difference struct {
	output int
	// sizes are the pulse sizes that show it.
	sizes []int
	text  string
}

// A record is all that one output gave.
type record struct {
	rows   *pulse.Tensor
	events []pulse.Event
}

func compare(ctx context.Context, g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor, sizes []int) ([]Agreement, *difference, error) {
	whole, err := feed.Whole(g, rows)
	if err != nil {
		return nil, nil, fault.Wrap(err, fault.Internal, "on the whole sequence")
	}
	judges := judgesOf(g, rows, whole)
	var first []record
	agreements := make([]Agreement, len(whole))
	for _, size := range sizes {
		streamed, err := run(ctx, model, rows, size)
		if err != nil {
			return nil, nil, fault.Wrap(err, fault.Internal, "at pulse %d", size)
		}
		if first == nil {
			first = streamed
		}
		for i, out := range g.Outputs() {
			var problem string
			if out.Wire.Type == pulse.Events {
				agreements[i], problem = judges[i].compareEvents(streamed[i].events, feed.Events(whole[i], out.Wire.Labels))
			} else {
				agreements[i], problem = judges[i].compareRows(streamed[i].rows, whole[i], onTheWhole)
			}
			if problem != "" {
				return nil, &difference{i, []int{size}, fmt.Sprintf("at pulse %d %s", size, problem)}, nil
			}
			if !identical(streamed[i], first[i]) {
				return nil, &difference{i, []int{sizes[0], size}, fmt.Sprintf("is not bit-identical at pulses %d and %d", sizes[0], size)}, nil
			}
			agreements[i].Output, agreements[i].Type = out.Name, out.Wire.Type
		}
	}
	return agreements, nil, nil
}

func run(ctx context.Context, model *pulse.Model, rows []*pulse.Tensor, size int) ([]record, error) {
	var records []record
	for _, port := range model.Outputs() {
		records = append(records, record{rows: feed.Empty(port)})
	}
	feeder := feed.New(model, size, func(out pulse.Output) {
		if r := &records[out.Port]; out.Event.Kind != "" {
			r.events = append(r.events, out.Event)
		} else {
			feed.Append(r.rows, out)
		}
	})
	if err := feeder.Write(ctx, rows); err != nil {
		return nil, err
	}
	return records, feeder.Flush()
}
