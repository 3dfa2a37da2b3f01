// Package strided holds long sequences of offsets in little memory, as sizes and strides.
//
// A transposed, sliced or broadcast tensor is one block, however many elements it has. Padding and
// concatenation make several. Only offsets with no pattern, as of a true gather, are kept as a list.
//
// It is an inner package: its names may change in any release.
package strided

import (
	"iter"
	"slices"
	"sort"
)

// Seq is an immutable sequence of offsets. The zero value is empty.
type Seq struct {
	// Either blocks or list holds the offsets.
	blocks []Block
	list   []int64
	length int
}

// New returns the offsets that the axes reach from start. The last axis varies fastest.
func New(start int64, axes ...Axis) Seq {
	var b Builder
	b.appendBlock(start, axes)
	return b.Seq()
}

// Range returns 0, 1, … up to but not including n.
func Range(n int) Seq { return Steps(0, 1, n) }

// Steps returns n offsets, from start on and stride apart.
func Steps(start, stride, n int) Seq { return New(int64(start), Axis{n, int64(stride)}) }

// Of returns the given offsets.
func Of[N int | int32 | int64](offsets []N) Seq {
	b := Builder{expected: len(offsets)}
	for _, offset := range offsets {
		b.Append(int64(offset))
	}
	return b.Seq()
}

// Concat joins sequences.
func Concat(parts ...Seq) Seq {
	var b Builder
	for _, part := range parts {
		b.expected += part.length
	}
	for _, part := range parts {
		b.appendShifted(part, 0)
	}
	return b.Seq()
}

// Nest returns outer[i] + inner[j], for each i and then each j.
func Nest(outer, inner Seq) Seq {
	b := Builder{expected: outer.length * inner.length}
	if len(inner.blocks) == 1 {
		for block := range outer.Blocks() {
			b.appendBlock(block.Start+inner.blocks[0].Start, slices.Concat(block.Axes, inner.blocks[0].Axes))
		}
		return b.Seq()
	}
	for _, offset := range outer.All() {
		b.appendShifted(inner, offset)
	}
	return b.Seq()
}

// Len returns the number of offsets.
func (s Seq) Len() int { return s.length }

// Pieces returns how many blocks or listed offsets s holds, which is what it costs in memory.
func (s Seq) Pieces() int { return len(s.blocks) + len(s.list) }

// At returns offset i.
func (s Seq) At(i int) int64 {
	if s.list != nil {
		return s.list[i]
	}
	block := &s.blocks[s.blockOf(i)]
	return block.at(i - block.Place)
}

func (s Seq) blockOf(i int) int {
	if i < 0 || i >= s.length {
		panic("strided: index out of range")
	}
	return sort.Search(len(s.blocks)-1, func(k int) bool { return s.blocks[k+1].Place > i })
}

// Plus adds n to every offset.
func (s Seq) Plus(n int) Seq { return Nest(s, New(int64(n))) }

// Times multiplies every offset by n.
func (s Seq) Times(n int) Seq {
	b := Builder{expected: s.length}
	for block := range s.Blocks() {
		axes := slices.Clone(block.Axes)
		for i := range axes {
			axes[i].Stride *= int64(n)
		}
		b.appendBlock(block.Start*int64(n), axes)
	}
	return b.Seq()
}

// Repeat returns s, n times over.
func (s Seq) Repeat(n int) Seq { return Nest(Steps(0, 0, n), s) }

// Blocks yields the blocks in order. Each offset of a list is a block with no axes.
func (s Seq) Blocks() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for _, block := range s.blocks {
			if !yield(block) {
				return
			}
		}
		for i, offset := range s.list {
			if !yield(Block{Place: i, Start: offset}) {
				return
			}
		}
	}
}

// Runs yields the sequence in evenly spaced pieces, in order.
func (s Seq) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for block := range s.Blocks() {
			if !block.eachRun(yield) {
				return
			}
		}
	}
}

// All yields each place with its offset.
func (s Seq) All() iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for run := range s.Runs() {
			for i := range run.Size {
				if !yield(run.Place+i, run.At(i)) {
					return
				}
			}
		}
	}
}

// List returns every offset.
func (s Seq) List() []int64 {
	list := make([]int64, s.length)
	for run := range s.Runs() {
		for i := range run.Size {
			list[run.Place+i] = run.At(i)
		}
	}
	return list
}

// Equal reports whether two sequences have the same offsets, however they hold them.
func (s Seq) Equal(other Seq) bool {
	sameBlock := func(a, b Block) bool { return a.Start == b.Start && slices.Equal(a.Axes, b.Axes) }
	if s.length != other.length || (s.list == nil && slices.EqualFunc(s.blocks, other.blocks, sameBlock)) {
		return s.length == other.length
	}
	for i, offset := range s.All() {
		if other.At(i) != offset {
			return false
		}
	}
	return true
}

// Bounds returns the least and the greatest offset of a sequence that is not empty.
func (s Seq) Bounds() (least, most int64) {
	least, most = s.At(0), s.At(0)
	for block := range s.Blocks() {
		low, high := block.Bounds()
		least, most = min(least, low), max(most, high)
	}
	return least, most
}

// Breaks yields each place but the first whose offset is not step past the one before.
func (s Seq) Breaks(step int) iter.Seq[int] {
	return func(yield func(int) bool) {
		var expected int64
		for run := range s.Runs() {
			if run.Place > 0 && run.Start != expected && !yield(run.Place) {
				return
			}
			for i := 1; run.Stride != int64(step) && i < run.Size; i++ {
				if !yield(run.Place + i) {
					return
				}
			}
			expected = run.At(run.Size-1) + int64(step)
		}
	}
}

// Period returns a length after which s repeats, if its strides show one, and otherwise its own length.
func (s Seq) Period() int {
	if len(s.blocks) == 1 && len(s.blocks[0].Axes) > 0 && s.blocks[0].Axes[0].Stride == 0 {
		return s.length / s.blocks[0].Axes[0].Size
	}
	return s.length
}

// Plateau returns how many times in a row each offset comes, as far as the strides show.
func (s Seq) Plateau() int {
	if len(s.blocks) != 1 || len(s.blocks[0].Axes) == 0 {
		return 1
	}
	if last := s.blocks[0].Axes[len(s.blocks[0].Axes)-1]; last.Stride == 0 {
		return last.Size
	}
	return 1
}
