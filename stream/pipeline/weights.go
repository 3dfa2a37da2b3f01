package pipeline

import (
	"context"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
)

// A compiler sees to it that a pipeline holds the weights of a large model only once, in its plan.
type compiler struct {
	unloader pulse.Unloader
	// keepPulsed, if it is not nil, receives the pulsed graph.
	keepPulsed func(*pulse.Graph)
}

// importGraph calls build, which is the file's Graph or Body, now and whenever the weights are needed again.
func (c *compiler) importGraph(file *importer.File, build func(*importer.File, importer.Options) (*pulse.Graph, error), opts importer.Options) (*pulse.Graph, error) {
	g, err := build(file, opts)
	if err == nil && importer.HandsOver(file) {
		c.unloader.Track(g, func() (*pulse.Graph, error) { return build(file, opts) })
	}
	return g, err
}

// compile unloads g, and the graphs that it was joined from, before the weights are packed.
func (c *compiler) compile(g *pulse.Graph, parts ...*pulse.Graph) (*pulse.Model, error) {
	return ops.CompileReleasing(g, func(pulsed *pulse.Graph) {
		if c.keepPulsed != nil {
			c.keepPulsed(pulsed)
			parts = append(parts, pulsed)
		}
		c.unloader.Unload(append(parts, g)...)
	})
}

// LoadPulsed is Load that also returns the pulsed graph that was planned, for explaining the plan.
func LoadPulsed(ctx context.Context, ref string, opts Options) (p *Pipeline, pulsed *pulse.Graph, err error) {
	opts.keepPulsed = func(g *pulse.Graph) { pulsed = g }
	p, err = Load(ctx, ref, opts)
	return p, pulsed, err
}
