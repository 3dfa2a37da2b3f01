// Command contender is Pulsed's side of the comparison in bench/peers. It answers each line of JSON
// on its input with one on its output, and keeps streams warm in between, so that its rounds can
// alternate with the peers'.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime/debug"
	"time"

	"github.com/klauspost/cpuid/v2"

	"github.com/pulsed/pulsed/bench"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func main() {
	if err := errors.Join(kernels.Err(), serve(os.Stdin, os.Stdout)); err != nil {
		log.Fatal(err)
	}
}

type request struct {
	Task string
	source
	bench.Workload
	bench.Span
	// Output is the .npz file that the task "outputs" writes.
	Output string
	// Shape is a product's rows, depth and columns, and Bytes the size of the task "read".
	Shape [3]int
	Bytes int
	// Int8 asks for the integer form of the tasks "peak" and "product".
	Int8 bool
}

// A source is a model, and the file that it is fed.
type source struct{ Model, Input string }

// A contender holds one source at a time.
type contender struct {
	source   source
	pipeline *pipeline.Pipeline
	signal   bench.Signal
	rigs     map[bench.Workload]*bench.Rig
}

func serve(in io.Reader, out io.Writer) error {
	var c contender
	for requests := json.NewDecoder(in); requests.More(); {
		var r request
		if err := requests.Decode(&r); err != nil {
			return err
		}
		answer, err := c.answer(context.Background(), r)
		if err != nil {
			answer = map[string]string{"error": err.Error()}
		}
		if err := json.NewEncoder(out).Encode(answer); err != nil {
			return err
		}
	}
	return nil
}

func (c *contender) answer(ctx context.Context, r request) (_ any, err error) {
	defer fault.Recover(&err)
	if r.source != (source{}) && r.source != c.source {
		if err := c.open(ctx, r.source); err != nil {
			return nil, err
		}
	}
	switch r.Task {
	case "describe":
		build, _ := debug.ReadBuildInfo()
		return map[string]any{
			"version": build.Main.Version + ", " + build.GoVersion,
			"tier":    kernels.Tier(), "int_tier": kernels.IntTier(), "tiers": kernels.Tiers(),
			"cpu": cpuid.CPU.BrandName, "family": cpuid.CPU.Family, "model": cpuid.CPU.Model, "l2": cpuid.CPU.Cache.L2,
		}, nil
	case "measure":
		if c.rigs[r.Workload] == nil {
			c.rigs[r.Workload], err = bench.NewRig(ctx, c.pipeline, c.signal, r.Workload)
			if err != nil {
				return nil, err
			}
		}
		return c.rigs[r.Workload].Measure(ctx, r.Span)
	case "outputs":
		return struct{}{}, c.saveOutputs(r.Output, r.Pulse)
	case "whole":
		return c.timeWhole(r.Duration)
	case "load":
		start := time.Now()
		_, err := pipeline.Load(ctx, r.Model, pipeline.Options{})
		return timing{float64(time.Since(start))}, err
	case "work":
		var multiplyAdds float64
		for _, step := range (*plan.Model)(c.pipeline.Model).Steps() {
			multiplyAdds += step.Work
		}
		return map[string]float64{"multiply_adds": multiplyAdds}, nil
	case "peak":
		if r.Int8 {
			return map[string]float64{"per_second": kernels.IntPeak()}, nil
		}
		return map[string]float64{"per_second": kernels.Peak()}, nil
	case "product":
		if r.Int8 {
			return timeIntProduct(r.Shape[0], r.Shape[1], r.Shape[2], r.Duration), nil
		}
		return timeProduct(r.Shape[0], r.Shape[1], r.Shape[2], r.Duration), nil
	case "read":
		return timeRead(r.Bytes, r.Duration), nil
	}
	return nil, fault.New(fault.BadOption, "there is no task %q", r.Task)
}

func (c *contender) open(ctx context.Context, s source) error {
	p, err := pipeline.Load(ctx, s.Model, pipeline.Options{})
	if err != nil {
		return err
	}
	signal, err := bench.ReadSignal(p, s.Input)
	if err != nil {
		return err
	}
	*c = contender{s, p, signal, map[bench.Workload]*bench.Rig{}}
	return nil
}
