package plan

import (
	"cmp"
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/kernels"
)

// View lists where each element of a row is. An operator that only moves data rearranges the list
// and adds no step; a copy is made only where a kernel cannot read the elements in place.
type View struct {
	// Refs are opaque, but for Zero.
	Refs []int64
	// Wide is set if the elements are int64.
	Wide bool
}

// Zero refers to an element whose bits are all 0.
const Zero int64 = 0

func ref(buf *buffer, at int) int64 { return int64(buf.id)<<32 | int64(at) }

func (b *Builder) locate(ref int64) operand { return operand{b.buffers[ref>>32], int(int32(ref))} }

func wordsOf(wide bool) int {
	if wide {
		return 2
	}
	return 1
}

func whole(buf *buffer, wide bool) View {
	v := View{make([]int64, buf.words/wordsOf(wide)), wide}
	for i := range v.Refs {
		v.Refs[i] = ref(buf, i*wordsOf(wide))
	}
	return v
}

// Pick returns the elements of v at the given places.
func (v View) Pick(places []int32) View {
	picked := View{make([]int64, len(places)), v.Wide}
	for i, place := range places {
		picked.Refs[i] = v.Refs[place]
	}
	return picked
}

// Unpick is the inverse of Pick, for a permutation.
func (v View) Unpick(places []int32) View {
	restored := View{make([]int64, len(places)), v.Wide}
	for i, place := range places {
		restored.Refs[place] = v.Refs[i]
	}
	return restored
}

// Slice returns n elements from start on.
func (v View) Slice(start, n int) View { return View{v.Refs[start : start+n], v.Wide} }

// places returns 0, 1, … up to but not including n.
func places(n int) []int32 {
	all := make([]int32, n)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// memoryOrder returns the places of v, sorted by where their elements lie.
func (v View) memoryOrder() []int32 {
	order := places(len(v.Refs))
	if !slices.IsSorted(v.Refs) {
		slices.SortFunc(order, func(i, j int32) int { return cmp.Or(cmp.Compare(v.Refs[i], v.Refs[j]), cmp.Compare(i, j)) })
	}
	return order
}

func (v View) contiguous() bool {
	for i, r := range v.Refs {
		if r != v.Refs[0]+int64(i*wordsOf(v.Wide)) {
			return false
		}
	}
	return len(v.Refs) > 0
}

// words returns a reference for each word of v.
func (v View) words() []int64 {
	if !v.Wide {
		return v.Refs
	}
	words := make([]int64, 0, 2*len(v.Refs))
	for _, r := range v.Refs {
		words = append(words, r, r+1)
	}
	return words
}

// Constant returns a view of fixed words.
func (b *Builder) Constant(words []float32, wide bool) View {
	buf := b.newBuffer(constant, len(words))
	buf.data = words
	v := whole(buf, wide)
	if !slices.ContainsFunc(bitsOf(words), func(bits uint32) bool { return bits != 0 }) {
		clear(v.Refs)
	}
	return v
}

func bitsOf(words []float32) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(words))), len(words))
}

// Values returns the words of v, if they are all constant.
func (b *Builder) Values(v View) ([]float32, bool) {
	if slices.ContainsFunc(v.Refs, func(r int64) bool { return b.buffers[r>>32].kind != constant }) {
		return nil, false
	}
	refs := v.words()
	words := aligned(len(refs))
	for i, r := range refs {
		o := b.locate(r)
		words[i] = o.data[o.at]
	}
	return words, true
}

// dense returns an operand at which the elements of v follow one another.
func (b *Builder) dense(v View) operand {
	if v.contiguous() {
		return b.locate(v.Refs[0])
	}
	if words, fixed := b.Values(v); fixed {
		buf := b.newBuffer(constant, len(words))
		buf.data = words
		return operand{buf, 0}
	}
	return operand{b.copy(v), 0}
}

// packed returns a scratch buffer that holds v and nothing else.
func (b *Builder) packed(v View) *buffer {
	if v.contiguous() {
		if o := b.locate(v.Refs[0]); o.kind == scratch && o.words == len(v.Refs)*wordsOf(v.Wide) {
			return o.buffer
		}
	}
	return b.copy(v)
}

// Copy returns a view of a copy of v. Nothing is fused across it.
func (b *Builder) Copy(v View) View { return whole(b.copy(v), v.Wide) }

type madeCopy struct {
	refs []int64
	into *buffer
}

// copy gathers v into a buffer of its own, unless an earlier step has.
func (b *Builder) copy(v View) *buffer {
	refs := v.words()
	key := maphash.Bytes(b.seed, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(refs))), 8*len(refs)))
	for _, made := range b.copies[key] {
		if b.sameRows(made.into) && slices.Equal(made.refs, refs) {
			return made.into
		}
	}
	into := b.newBuffer(scratch, len(refs))
	moves, reads := b.moves(refs, nil)
	b.addStep("copy", &gather{into, moves}, reads, into)
	b.copies[key] = append(b.copies[key], madeCopy{refs, into})
	return into
}

// sameRows reports whether buf is written for just the rows of the current node.
func (b *Builder) sameRows(buf *buffer) bool {
	return buf.writer.clock == b.clock && buf.writer.length.Equal(b.length)
}

// A move brings words from one buffer to their places in another.
type move struct {
	from    *buffer
	shuffle *kernels.Shuffle
}

// moves returns the moves that put each referenced word at its index. If the destination is itself
// a source, it is given as inPlace: its move comes first, and leaves out the words that stay.
func (b *Builder) moves(refs []int64, inPlace *buffer) (moves []move, reads []*buffer) {
	type places struct{ to, from []int32 }
	bySource := map[*buffer]*places{}
	for i, r := range refs {
		o := b.locate(r)
		if o.buffer == inPlace && o.at == i {
			continue
		}
		p := bySource[o.buffer]
		if p == nil {
			p = &places{}
			bySource[o.buffer], reads = p, append(reads, o.buffer)
		}
		p.to, p.from = append(p.to, int32(i)), append(p.from, int32(o.at))
	}
	if i := slices.Index(reads, inPlace); i > 0 {
		reads[0], reads[i] = reads[i], reads[0]
	}
	for _, from := range reads {
		moves = append(moves, move{from, kernels.NewShuffle(bySource[from].to, bySource[from].from)})
	}
	return moves, reads
}

type gather struct {
	into  *buffer
	moves []move
}

func (g *gather) run(w *Worker, rows span) {
	into := operand{g.into, 0}
	for _, m := range g.moves {
		from := operand{m.from, 0}
		if m.from.kind != indirect && g.into.kind != indirect {
			m.shuffle.Apply(w.rows(into, rows), w.rows(from, rows), rows.count)
			continue
		}
		for i := range rows.count {
			one := span{rows.first + i*rows.stride, 1, 1}
			m.shuffle.Apply(w.rows(into, one), w.rows(from, one), 1)
		}
	}
}

// Unpack returns the first of the equal parts of x, where each part of each row becomes a row of the
// current node. The parts lie one after another in x.
func (b *Builder) Unpack(x View, from Timing, parts int) View {
	node, clock, length := b.node, b.clock, b.length
	b.Enter(node, from)
	// Any order within a part will do, if all parts have the same.
	size := len(x.Refs) / parts
	order := x.Slice(0, size).memoryOrder()
	var arranged View
	for part := range parts {
		arranged = View{append(arranged.Refs, x.Slice(part*size, size).Pick(order).Refs...), x.Wide}
	}
	source := b.packed(arranged)
	b.clock, b.length = clock, length
	rows := b.newBuffer(scratch, source.words/parts)
	rows.within = source
	b.addStep("unpack", nothing{}, []*buffer{source}, rows)
	return whole(rows, x.Wide).Unpick(order)
}

type nothing struct{}

func (nothing) run(*Worker, span) {}
