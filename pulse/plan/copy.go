package plan

import (
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// inPlace returns where v lies, if its elements follow one another from the start of a word.
func (b *Builder) inPlace(v View) (operand, bool) {
	if !v.Contiguous(v.Len()) || byteOf(v.refs.At(0))%wordBytes != 0 {
		return operand{}, false
	}
	return operand{b.bufferOf(v.refs.At(0)), byteOf(v.refs.At(0)) / wordBytes}, true
}

// dense returns an operand at which the elements of v follow one another.
func (b *Builder) dense(v View) operand {
	if o, found := b.inPlace(v); found {
		return o
	}
	if b.isConstant(v) {
		return operand{b.constantBuffer(b.Values(v)), 0}
	}
	return operand{b.copy(v), 0}
}

// packed returns a scratch buffer that holds v and nothing else.
func (b *Builder) packed(v View) *buffer {
	if o, found := b.inPlace(v); found && o.kind == scratch && o.words == v.words() {
		return o.buffer
	}
	return b.copy(v)
}

// Copy returns a view of a copy of v. Nothing is fused across it.
func (b *Builder) Copy(v View) View { return viewOf(b.copy(v), v.Len(), v.Size) }

// A copyKey is the same for equal views.
type copyKey struct {
	size, length        int
	first, middle, last int64
}

type earlierCopy struct {
	of   strided.Seq
	into *buffer
}

// copy gathers v into a buffer of its own, unless an earlier step has.
func (b *Builder) copy(v View) *buffer {
	v = v.inWords()
	key := copyKey{size: v.Size, length: v.Len()}
	if n := v.Len(); n > 0 {
		key.first, key.middle, key.last = v.refs.At(0), v.refs.At(n/2), v.refs.At(n-1)
	}
	for _, earlier := range b.copies[key] {
		if b.sameRows(earlier.into) && earlier.of.Equal(v.refs) {
			return earlier.into
		}
	}
	into := b.newBuffer(scratch, v.words())
	g, reads := b.gatherInto(into, v)
	b.addStep("copy", g, reads, into)
	b.copies[key] = append(b.copies[key], earlierCopy{v.refs, into})
	return into
}

// sameRows reports whether buf is written for just the rows of the current node.
func (b *Builder) sameRows(buf *buffer) bool {
	return buf.writer.clock == b.clock && buf.writer.length.Equal(b.length)
}

// gather is the step that copies a view into a buffer.
type gather struct {
	into  *buffer
	size  int // of an element
	moves []move
}

// A move brings the elements that lie in one buffer to their places, by a shuffle or else by blocks.
type move struct {
	from    *buffer
	shuffle *kernels.Shuffle
	blocks  []strided.Block
}

// largestShuffle bounds the words of a row that is shuffled. A shuffle is faster than strides where the runs
// are short, but takes time and memory for each word.
const largestShuffle = 1 << 16

// gatherInto returns the action that copies v, whose elements are at most words, and the buffers that it reads.
// If the destination is among those, its own move comes first, and leaves out what stays where it is.
func (b *Builder) gatherInto(into *buffer, v View) (g *gather, reads []*buffer) {
	blocks := map[*buffer][]strided.Block{}
	for p := range b.pieces(v) {
		if p.buffer == into && staysInPlace(p.Block) {
			continue
		}
		if blocks[p.buffer] == nil {
			reads = append(reads, p.buffer)
		}
		blocks[p.buffer] = append(blocks[p.buffer], p.Block)
	}
	if i := slices.Index(reads, into); i > 0 {
		reads[0], reads[i] = reads[i], reads[0]
	}
	g = &gather{into: into, size: v.Size}
	shuffles := v.Size == wordBytes && (v.Len() <= largestShuffle || v.Pieces() > v.Len()/lineWords)
	for _, from := range reads {
		if shuffles {
			g.moves = append(g.moves, move{from: from, shuffle: b.shuffleOf(blocks[from], from == into)})
		} else {
			g.moves = append(g.moves, move{from: from, blocks: blocks[from]})
		}
	}
	return g, reads
}

func staysInPlace(block strided.Block) bool {
	return block.Start == int64(block.Place) && (block.Len() == 1 || (len(block.Axes) == 1 && block.Axes[0].Stride == 1))
}

type earlierShuffle struct {
	blocks  []strided.Block
	shuffle *kernels.Shuffle
}

// shuffleOf plans each shuffle once, since the layers of a model repeat them.
func (b *Builder) shuffleOf(blocks []strided.Block, inPlace bool) *kernels.Shuffle {
	first, last := blocks[0], blocks[len(blocks)-1]
	key := shuffleKey{inPlace, len(blocks), last.Place + last.Len(), first.Start, last.Start}
	sameBlock := func(x, y strided.Block) bool {
		return x.Place == y.Place && x.Start == y.Start && slices.Equal(x.Axes, y.Axes)
	}
	for _, earlier := range b.shuffles[key] {
		if slices.EqualFunc(earlier.blocks, blocks, sameBlock) {
			return earlier.shuffle
		}
	}
	to, from := make([]int32, 0, key.end-first.Place), make([]int32, 0, key.end-first.Place)
	for _, block := range blocks {
		for run := range block.Runs {
			for i := range run.Size {
				if !inPlace || run.At(i) != int64(run.Place+i) {
					to, from = append(to, int32(run.Place+i)), append(from, int32(run.At(i)))
				}
			}
		}
	}
	shuffle := kernels.NewShuffle(to, from)
	b.shuffles[key] = append(b.shuffles[key], earlierShuffle{blocks, shuffle})
	return shuffle
}

// A shuffleKey is the same for equal shuffles.
type shuffleKey struct {
	inPlace               bool
	blocks, end           int
	firstStart, lastStart int64
}

func (g *gather) run(w *Worker, rows span) {
	into := operand{g.into, 0}
	for i := range g.moves {
		m := &g.moves[i]
		from := operand{m.from, 0}
		if m.shuffle != nil && m.from.kind != indirect && g.into.kind != indirect {
			m.shuffle.Apply(w.rows(into, rows), w.rows(from, rows), rows.count)
			continue
		}
		for r := range rows.count {
			dst, src := w.rows(into, rows.only(r)), w.rows(from, rows.only(r))
			if m.shuffle != nil {
				m.shuffle.Apply(dst, src, 1)
			}
			for _, block := range m.blocks {
				gatherElements(dst.Data, src.Data, block, g.size, m.from == g.into)
			}
		}
	}
}

// Unpack returns the first of the equal parts of x, where each part of each row becomes a row of the
// current node. The parts lie one after another in x.
func (b *Builder) Unpack(x View, from Timing, parts int) View {
	node, clock, length := b.node, b.clock, b.length
	b.Enter(node, from)
	// Any order within a part will do, if all parts have the same.
	n := x.Len() / parts
	order, words := x.Slice(0, n).memoryOrder(), wordsFor(n, x.Size)
	padding := Zeros(parts*(words*wordBytes/x.Size-n), x.Size)
	arranged := x.Pick(strided.Nest(strided.Steps(0, n, parts), order))
	if padding.Len() > 0 {
		arranged = Interleave(parts, arranged, padding)
	}
	source := b.packed(arranged)
	b.clock, b.length = clock, length
	rows := b.newBuffer(scratch, words)
	rows.within = source
	b.addStep("unpack", nothing{}, []*buffer{source}, rows)
	return viewOf(rows, n, x.Size).Unpick(order)
}

type nothing struct{}

func (nothing) run(*Worker, span) {}
