package strided

// An Axis takes Size steps of Stride each.
type Axis struct {
	Size   int
	Stride int64
}

// A Block is the offsets that its axes reach from Start. The last axis varies fastest.
type Block struct {
	// Place is where the block begins in its sequence.
	Place int
	Start int64
	Axes  []Axis
}

// A Run is a block of one axis.
type Run struct {
	Place int
	Start int64
	Axis
}

// At returns offset i of the run.
func (r Run) At(i int) int64 { return r.Start + int64(i)*r.Stride }

func lengthOf(axes []Axis) int {
	n := 1
	for _, axis := range axes {
		n *= axis.Size
	}
	return n
}

// Len returns the number of offsets.
func (b Block) Len() int { return lengthOf(b.Axes) }

// Bounds returns the least and the greatest offset.
func (b Block) Bounds() (least, most int64) {
	least, most = b.Start, b.Start
	for _, axis := range b.Axes {
		reach := int64(axis.Size-1) * axis.Stride
		least, most = least+min(reach, 0), most+max(reach, 0)
	}
	return least, most
}

// Part returns step i of the first axis, as a block of the other axes.
func (b Block) Part(i int) Block {
	return Block{b.Place + i*lengthOf(b.Axes[1:]), b.Start + int64(i)*b.Axes[0].Stride, b.Axes[1:]}
}

func (b *Block) at(i int) int64 {
	offset := b.Start
	for k := len(b.Axes) - 1; k > 0; k-- {
		offset, i = offset+int64(i%b.Axes[k].Size)*b.Axes[k].Stride, i/b.Axes[k].Size
	}
	if len(b.Axes) > 0 {
		offset += int64(i) * b.Axes[0].Stride
	}
	return offset
}

// Runs yields the block in evenly spaced pieces, in order.
func (b Block) Runs(yield func(Run) bool) { b.eachRun(yield) }

func (b Block) eachRun(yield func(Run) bool) (more bool) {
	switch len(b.Axes) {
	case 0:
		return yield(Run{b.Place, b.Start, Axis{Size: 1}})
	case 1:
		return yield(Run{b.Place, b.Start, b.Axes[0]})
	}
	for i := range b.Axes[0].Size {
		if !b.Part(i).eachRun(yield) {
			return false
		}
	}
	return true
}

// stripWidth is how many far-apart elements Gather reads side by side, so that their cache lines last
// until their neighbours are read too.
const stripWidth = 32

// Gather sets dst[place] = src[offset] for each offset of the block. It allocates nothing.
// dst and src must not overlap.
func Gather[T any](dst, src []T, b Block) {
	last := len(b.Axes) - 1
	if last < 1 || max(b.Axes[last].Stride, -b.Axes[last].Stride) < stripWidth {
		Shift(dst, src, b)
		return
	}
	run := b.Axes[last]
	for done := 0; done < run.Size; done += stripWidth {
		gatherRuns(dst[b.Place+done:], src, b.Start+int64(done)*run.Stride, b.Axes, min(stripWidth, run.Size-done))
	}
}

// Shift is Gather in the order of places, so dst may be src if no offset lies before its place.
func Shift[T any](dst, src []T, b Block) {
	if len(b.Axes) == 0 {
		dst[b.Place] = src[b.Start]
		return
	}
	gatherRuns(dst[b.Place:], src, b.Start, b.Axes, b.Axes[len(b.Axes)-1].Size)
}

// gatherRuns takes the first n steps of the last axis.
func gatherRuns[T any](dst, src []T, start int64, axes []Axis, n int) {
	if len(axes) > 1 {
		for i, inner := 0, lengthOf(axes[1:]); i < axes[0].Size; i++ {
			gatherRuns(dst[i*inner:], src, start+int64(i)*axes[0].Stride, axes[1:], n)
		}
		return
	}
	dst = dst[:n]
	switch at, stride := int(start), int(axes[0].Stride); stride {
	case 1:
		copy(dst, src[at:at+n])
	case 0:
		dst[0] = src[at]
		for filled := 1; filled < n; filled *= 2 {
			copy(dst[filled:], dst[:filled])
		}
	default:
		for i := range dst {
			dst[i], at = src[at], at+stride
		}
	}
}
