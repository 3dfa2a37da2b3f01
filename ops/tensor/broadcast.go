package tensor

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// A broadcastRun is a stretch of an output along which each input either advances or stands still.
type broadcastRun struct {
	at, size int
	// start and step locate the elements of each input. A step is 1 or 0.
	start, step [3]int
}

// eachBroadcastRun cuts an output into runs, for up to three inputs that are broadcast to it. It allocates nothing.
func eachBroadcastRun(out *pulse.Tensor, in []*pulse.Tensor, visit func(r broadcastRun)) {
	total, rank := out.Len(), len(out.Shape)
	r := broadcastRun{size: total}
	if !slices.ContainsFunc(in, func(x *pulse.Tensor) bool { return x.Len() != total && x.Len() != 1 }) {
		for i, x := range in {
			r.step[i] = min(x.Len()-1, 1)
		}
		visit(r)
		return
	}
	r.size = out.Shape[rank-1]
	for i, x := range in {
		if len(x.Shape) > 0 && x.Shape[len(x.Shape)-1] > 1 {
			r.step[i] = 1
		}
	}
	for place := (opkit.Index{}); r.at < total; r.at += r.size {
		for i, x := range in {
			r.start[i] = place.Offset(x.Shape, rank)
		}
		visit(r)
		place.Next(out.Shape[:rank-1])
	}
}

// of returns where input i has the run's element k.
func (r *broadcastRun) of(i, k int) int { return r.start[i] + k*r.step[i] }
