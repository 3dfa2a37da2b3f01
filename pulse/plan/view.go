package plan

import (
	"iter"

	"github.com/pulsed/pulsed/pulse/strided"
)

// View says where each element of a row is, by offsets and strides. An operator that only moves data
// makes another view and adds no step; a copy is made only where a kernel cannot read in place.
type View struct {
	// refs holds, for each element, its buffer's id in the high half and its first byte in the low.
	refs strided.Seq
	// Size is the bytes of one element: 1, 2, 4 or 8.
	Size int
}

// wordBytes is the size of a float32, and the unit in which buffers are laid out.
const wordBytes = 4

// zeroRef refers to an element whose bits are all 0.
const zeroRef int64 = 0

func ref(buf *buffer, firstByte int) int64 { return int64(buf.id)<<32 | int64(firstByte) }

func (b *Builder) bufferOf(ref int64) *buffer { return b.buffers[ref>>32] }

func byteOf(ref int64) int { return int(int32(ref)) }

// wordsFor returns the words that hold so many elements. A row of narrow ones is padded to whole words.
func wordsFor(elements, size int) int { return (elements*size + wordBytes - 1) / wordBytes }

// viewOf returns the first n elements of a buffer.
func viewOf(buf *buffer, n, size int) View {
	return View{strided.New(ref(buf, 0), strided.Axis{Size: n, Stride: int64(size)}), size}
}

// floatsOf returns all of a buffer, as float32.
func floatsOf(buf *buffer) View { return viewOf(buf, buf.words, wordBytes) }

// Zeros returns n elements whose bits are all 0.
func Zeros(n, size int) View { return View{strided.Steps(0, 0, n), size} }

// Concat joins views whose elements have one size.
func Concat(parts ...View) View { return Interleave(1, parts...) }

// Interleave cuts each view into so many equal rows, and joins their first rows, then their second, and so on.
func Interleave(rows int, parts ...View) View {
	refs := make([]strided.Seq, len(parts))
	for i, part := range parts {
		refs[i] = part.refs
	}
	return View{strided.Interleave(rows, refs...), parts[0].Size}
}

// Len returns the number of elements.
func (v View) Len() int { return v.refs.Len() }

// Pieces returns how many blocks and single references the view holds, which is what it costs to plan.
func (v View) Pieces() int { return v.refs.Pieces() }

// Pick returns the elements of v at the given places.
func (v View) Pick(places strided.Seq) View { return View{v.refs.Pick(places), v.Size} }

// Unpick is the inverse of Pick, for a permutation.
func (v View) Unpick(places strided.Seq) View { return View{v.refs.Unpick(places), v.Size} }

// Slice returns n elements from start on.
func (v View) Slice(start, n int) View { return View{v.refs.Slice(start, n), v.Size} }

// Repeat returns v, n times over.
func (v View) Repeat(n int) View { return View{v.refs.Repeat(n), v.Size} }

// Transpose sees v as an array of a shape, and makes its axis order[i] axis i.
func (v View) Transpose(shape []int, order ...int) View {
	return v.Pick(strided.Transposed(shape, order))
}

// Broadcast sees v as an array of one shape, and repeats it to fill another.
func (v View) Broadcast(from, to []int) View { return v.Pick(strided.Broadcast(from, to)) }

// Contiguous reports whether each run of n elements of v can be read in place.
func (v View) Contiguous(n int) bool {
	for place := range v.refs.Breaks(v.Size) {
		if place%n != 0 {
			return false
		}
	}
	return v.Len() > 0
}

// memoryOrder returns the places of v, sorted by where their elements lie.
func (v View) memoryOrder() strided.Seq { return v.refs.Order() }

func (v View) words() int { return wordsFor(v.Len(), v.Size) }

// inWords returns v with each wide element as two words.
func (v View) inWords() View {
	if v.Size <= wordBytes {
		return v
	}
	return View{strided.Nest(v.refs, strided.Steps(0, wordBytes, v.Size/wordBytes)), wordBytes}
}

// A piece is a part of a view that lies in one buffer. Its block counts that buffer's elements.
type piece struct {
	*buffer
	strided.Block
}

// pieces yields the pieces of v, in order.
func (b *Builder) pieces(v View) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for block := range v.refs.Blocks() {
			if !b.splitByBuffer(block, int64(v.Size), yield) {
				return
			}
		}
	}
}

// splitByBuffer is needed since a stride may lead from one buffer to the next.
func (b *Builder) splitByBuffer(block strided.Block, size int64, yield func(piece) bool) (more bool) {
	if least, most := block.Bounds(); least>>32 != most>>32 {
		for i := range block.Axes[0].Size {
			if !b.splitByBuffer(block.Part(i), size, yield) {
				return false
			}
		}
		return true
	}
	p := piece{b.bufferOf(block.Start), strided.Block{Place: block.Place, Start: int64(byteOf(block.Start)) / size}}
	for _, axis := range block.Axes {
		p.Axes = append(p.Axes, strided.Axis{Size: axis.Size, Stride: axis.Stride / size})
	}
	return yield(p)
}

// touches reports whether some element of v lies in a buffer that passes the test.
func (b *Builder) touches(v View, test func(*buffer) bool) bool {
	for p := range b.pieces(v) {
		if test(p.buffer) {
			return true
		}
	}
	return false
}
