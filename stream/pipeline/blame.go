package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// blame tries each stage together with those that it reads, and reports the first ones that fail at
// their own lines.
func (l *loader) blame(try func(p *part, g *pulse.Graph) error) {
	refused := map[*part]bool{}
	for _, p := range l.finished {
		if p.signals == nil || l.ctx.Err() != nil {
			continue
		}
		g, used := l.assemble([]link{{p, 0}}, []string{p.name})
		if slices.ContainsFunc(slices.Collect(maps.Keys(used)), func(above *part) bool { return refused[above] }) {
			continue
		}
		if err := try(p, g); err != nil {
			refused[p] = true
			advice := strings.Replace(fault.Text(err), "--window N --hop H", "the settings `window` and `hop`", 1)
			l.faults.AddError(p.place, p.name, fault.New(fault.CodeOf(err, fault.Internal), "%s", advice))
		}
	}
}

// cannotStream is the quick trial, for a file that has other faults. Only a model can fail it.
func cannotStream(p *part, g *pulse.Graph) (err error) {
	if p.kind == &modelStage {
		_, err = pulse.RunPasses(g, ops.Passes(), nil)
	}
	return err
}

func cannotCompile(_ *part, g *pulse.Graph) error {
	_, err := ops.Compile(g)
	return err
}
