package kernels

import (
	"slices"
	"unsafe"
)

// oneRowPlan takes a single row of bytes to bytes through a run of equally wide strips of columns, in one
// call and with no sums in the scratch. Going from stage to stage would take a small layer longer than its sums do.
type oneRowPlan struct {
	routine routine
	// A strip is one panel, or several narrow ones side by side.
	panels *intPanel
	count  int
	kind   oneRowKind
	// scaling counts from 1 in oneRowScalings. With 0, every column takes scaleOnce by common.
	scaling int
	common  shifter
	// lengths has the bytes of each segment.
	lengths    []int
	tableBytes int
	columns    *columnConstants
	saturation saturation
	flip       uint32
	// skipping replaces the kind, unless it is nil.
	skipping *skipping
}

type oneRowKind int

const (
	oneRowBytes oneRowKind = iota
	// oneRowWords reads inputs that have been gathered.
	oneRowWords
	// A depthwise kind is followed by its twin for Uint8.
	oneRowDepthwise
	_
	oneRowDepthwiseVNNI
)

var oneRowScalings = []scaling{scaleRectified, scaleTwice, scaleOnce, scaleFloat64, scaleFloat32, scaleQuarters}

// widestStrip is in vectors. It has enough sums that none waits for its own last step.
const widestStrip = 8

type oneRowJob struct {
	plan   *oneRowPlan
	table  **byte
	inputs *byte
	dst    *byte
	// A plan that skips zeros lists the other inputs here.
	values, places *byte
	count          int //nolint:unused // The assembly keeps it.
}

// planOneRow returns nothing unless the routines suit the matrix.
func (p *intPacker) planOneRow() (plans []oneRowPlan) {
	const stepBytes = 8
	m := p.m
	plan := oneRowPlan{
		scaling: 1 + slices.Index(oneRowScalings, m.scaling), lengths: slices.Clone(p.segments), tableBytes: addressBytes * m.addresses,
		columns: &m.columns, saturation: m.saturation, flip: m.gathering.flip,
	}
	if p.Input.Size() != 1 || m.element.Size() != 1 || m.routine == 0 || plan.scaling == 0 || m.bytes > maxOneRowBytes {
		return nil
	}
	if m.scaling == scaleOnce && slices.Min(m.scales) == slices.Max(m.scales) {
		plan.scaling, plan.common = 0, shifter{m.columns.multipliers[0], m.columns.halves[0], m.columns.shifts[0]}
	}
	switch {
	case p.depthwise && active.dot && !onARM:
		plan.kind = oneRowDepthwiseVNNI + oneRowKind(p.Input)
	case p.depthwise:
		plan.kind = oneRowDepthwise + oneRowKind(p.Input)
	case p.hasWeightZeros():
		return nil
	case !active.dot:
		plan.kind = oneRowWords
	case slices.ContainsFunc(p.segments, func(n int) bool { return n%stepBytes != 0 }):
		return nil
	default:
		plan.kind = oneRowBytes
	}
	for i := 0; i < len(m.panels); {
		panels := p.panelsInStrip(i)
		plan.routine, plan.panels = active.oneRow[panels*p.widths[i]/active.lanes], &m.panels[i]
		if plan.routine == 0 { // A lone column.
			return nil
		}
		if i == 0 || plan.routine != plans[len(plans)-1].routine {
			plans = append(plans, plan)
		}
		plans[len(plans)-1].count++
		i += panels
	}
	return plans
}

// panelsInStrip returns how many panels from the first on are taken together.
func (p *intPacker) panelsInStrip(first int) int {
	vectors := p.widths[first] / active.lanes
	if p.depthwise || vectors == 0 || slices.ContainsFunc(active.intTiles[methodBytes][vectors+1:], hasTiles) {
		return 1 // Only a tier's widest panels are joined.
	}
	for panels := widestStrip / vectors; panels > 1; panels /= 2 {
		last := first + panels - 1
		if last < len(p.widths) && p.widths[last] == p.widths[first] && active.oneRow[panels*vectors] != 0 {
			return panels
		}
	}
	return 1
}

func hasTiles(byHeight [tallestTile + 1]routine) bool { return byHeight[1] != 0 }

// maxOneRowBytes bounds the time for which a call cannot be preempted. Larger layers gain nothing.
const maxOneRowBytes = 1 << 20

// A oneRowCall has all that a product of one row needs.
type oneRowCall struct {
	job       oneRowJob
	gathering intJob
	// results is where they are copied from, if the last panel overhangs dst.
	dst, results []byte
}

func (m *IntMatrix) prepareOneRow(dst []byte, src []*byte, scratch []byte) (c oneRowCall) {
	c.job.table, c.job.dst = &src[0], &dst[0]
	if m.oneRow[0].kind == oneRowWords {
		inputs := alignedBytes(scratch)
		c.job.inputs, scratch = &inputs[0], inputs[m.inputStride:]
		c.gathering = intJob{
			table: tableOperand(src, m.addresses, 1), inputs: operand{unsafe.Pointer(c.job.inputs), m.inputStride},
			gathering: &m.gathering, end: 1,
		}
	}
	if s := m.oneRow[0].skipping; s != nil {
		c.job.values, c.job.places, scratch = s.lists(scratch)
	}
	if m.overhangs {
		c.job.dst, c.dst, c.results = &scratch[0], dst, scratch
	}
	return c
}

func (c *oneRowCall) run(gather routine, plans []oneRowPlan) {
	if c.job.inputs != nil {
		call(gather, unsafe.Pointer(&c.gathering))
	}
	for i := range plans {
		c.job.plan = &plans[i]
		call(plans[i].routine, unsafe.Pointer(&c.job))
	}
	if c.results != nil {
		copy(c.dst, c.results)
	}
}

func (m *IntMatrix) applyOneRow(dst []byte, src []*byte, scratch []byte) {
	c := m.prepareOneRow(dst, src, scratch)
	c.run(m.gather, m.oneRow)
}

// Bind returns Apply for one row and no residual, with the preparation done. The addresses in src may
// change between calls.
func (m *IntMatrix) Bind(dst ByteRows, src []*byte, scratch []byte) func() {
	if m.oneRow == nil {
		return func() { m.Apply(dst, src, Rows{}, 1, scratch) }
	}
	gather, plans := m.gather, m.oneRow
	c := m.prepareOneRow(dst.Data[:m.cols:len(dst.Data)], src[:m.addresses:len(src)], scratch[:m.Scratch():len(scratch)])
	return func() { c.run(gather, plans) }
}
