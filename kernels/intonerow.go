package kernels

import (
	"slices"
	"unsafe"
)

// oneRowPlan takes a single row of bytes to bytes through a run of equally wide panels, in one call
// and without the scratch. Going from stage to stage would take a small layer longer than its sums do.
type oneRowPlan struct {
	routine routine
	panels  *intPanel
	count   int
	// kind is 0 for a dense product. A depthwise one has 1 plus its Element, and 2 more with VNNI.
	kind int
	// scaling is an index of oneRowScalings.
	scaling int
	// lengths has the bytes of each segment.
	lengths    []int
	tableBytes int
	columns    *columnConstants
	saturation saturation
	flip       uint32
}

var oneRowScalings = []scaling{scaleRectified, scaleTwice, scaleFloat64, scaleFloat32}

type oneRowJob struct {
	plan  *oneRowPlan
	table **byte
	dst   *byte
}

// planOneRow returns nothing unless the routines suit the matrix.
func (p *intPacker) planOneRow() (plans []oneRowPlan) {
	const stepBytes = 8
	m := p.m
	plan := oneRowPlan{
		scaling: slices.Index(oneRowScalings, m.scaling), lengths: slices.Clone(p.segments), tableBytes: addressBytes * m.addresses,
		columns: &m.columns, saturation: m.saturation, flip: m.gathering.flip,
	}
	if p.Input.Size() != 1 || m.element.Size() != 1 || m.routine == 0 || plan.scaling < 0 || m.bytes > maxOneRowBytes {
		return nil
	}
	switch {
	case p.depthwise && active.dot && !onARM:
		plan.kind = 3 + int(p.Input)
	case p.depthwise:
		plan.kind = 1 + int(p.Input)
	case !active.dot || p.hasWeightZeros() || slices.ContainsFunc(p.segments, func(n int) bool { return n%stepBytes != 0 }):
		return nil
	}
	for i := range m.panels {
		plan.routine, plan.panels = active.oneRow[p.widths[i]/active.lanes], &m.panels[i]
		if plan.routine == 0 { // A lone column.
			return nil
		}
		if i == 0 || p.widths[i] != p.widths[i-1] {
			plans = append(plans, plan)
		}
		plans[len(plans)-1].count++
	}
	return plans
}

// maxOneRowBytes bounds the time for which a call cannot be preempted. Larger layers gain nothing.
const maxOneRowBytes = 1 << 20

func (m *IntMatrix) applyOneRow(dst []byte, src []*byte, scratch []byte) {
	job := oneRowJob{table: &src[0], dst: &dst[0]}
	if m.overhangs {
		job.dst = &scratch[0]
	}
	for i := range m.oneRow {
		job.plan = &m.oneRow[i]
		call(job.plan.routine, unsafe.Pointer(&job))
	}
	if m.overhangs {
		copy(dst, scratch)
	}
}
