package pipeline

import (
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
)

// A compiler sees to it that a pipeline holds the weights of a large model only once, in its plan.
type compiler struct{ unloader pulse.Unloader }

// importGraph calls build, which is the file's Graph or Body, now and whenever the weights are needed again.
func (c *compiler) importGraph(file *importer.File, build func(importer.Options) (*pulse.Graph, error), opts importer.Options) (*pulse.Graph, error) {
	g, err := build(opts)
	if err == nil && importer.HandsOver(file) {
		c.unloader.Track(g, func() (*pulse.Graph, error) { return build(opts) })
	}
	return g, err
}

// compile unloads g, and the graphs that it was joined from, before the weights are packed.
func (c *compiler) compile(g *pulse.Graph, parts ...*pulse.Graph) (*pulse.Model, error) {
	return ops.CompileReleasing(g, func(*pulse.Graph) { c.unloader.Unload(append(parts, g)...) })
}
