package plan

import (
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Constant returns a view of fixed elements of the given size. It does not copy them, unless they are
// narrow and do not fill whole words.
func (b *Builder) Constant(data []byte, size int) View {
	buf := b.constantBuffer(asWords(data))
	if !slices.ContainsFunc(data, func(bits byte) bool { return bits != 0 }) {
		return Zeros(len(data)/size, size)
	}
	return viewOf(buf, len(data)/size, size)
}

// Floats is Constant for float32.
func (b *Builder) Floats(values ...float32) View {
	return b.Constant(memory.As[byte](values), wordBytes)
}

func (b *Builder) constantBuffer(words []float32) *buffer {
	buf := b.newBuffer(constant, len(words))
	buf.data = words
	return buf
}

// asWords shares the memory of data if it can, and otherwise pads a copy with zeros.
func asWords(data []byte) []float32 {
	if words := memory.As[float32](data); len(data)%wordBytes == 0 && addressOf(words)%wordBytes == 0 {
		return words
	}
	words := make([]float32, wordsFor(len(data), 1))
	copy(memory.As[byte](words), data)
	return words
}

func (b *Builder) isConstant(v View) bool {
	return !b.touches(v, func(buf *buffer) bool { return buf.kind != constant })
}

// Values returns a copy of the elements of a view of constants, as words.
func (b *Builder) Values(v View) []float32 {
	words := aligned(v.words())
	for p := range b.pieces(v) {
		gatherElements(words, p.data, p.Block, v.Size, false)
	}
	return words
}

// gatherElements copies a block of elements of any size. dst may be src only if inPlace is set.
func gatherElements(dst, src []float32, block strided.Block, size int, inPlace bool) {
	switch size {
	case 1:
		gatherAs[uint8](dst, src, block, inPlace)
	case 2:
		gatherAs[uint16](dst, src, block, inPlace)
	case 4:
		gatherAs[uint32](dst, src, block, inPlace)
	default:
		gatherAs[uint64](dst, src, block, inPlace)
	}
}

func gatherAs[T memory.Number](dst, src []float32, block strided.Block, inPlace bool) {
	if inPlace {
		strided.Shift(memory.As[T](dst), memory.As[T](src), block)
	} else {
		strided.Gather(memory.As[T](dst), memory.As[T](src), block)
	}
}

// A constant that is broadcast over a row of more than longRow elements is held for one line of that row,
// of at least shortLine.
const (
	longRow   = 4096
	shortLine = 512
)

// lineFor returns the length of the lines in which an element-wise step takes the rows of some views.
func (b *Builder) lineFor(views ...View) int {
	n := views[0].Len()
	if n <= longRow {
		return n
	}
	period := 0
	for _, v := range views {
		if v.refs.Period() < n && b.isConstant(v) {
			period = int(sym.LCM(int64(max(period, 1)), int64(v.refs.Period())))
		}
	}
	for line := period; period > 0 && line <= max(longRow, period); line += period {
		if line >= shortLine && n%line == 0 {
			return line
		}
	}
	if period == 0 {
		return n
	}
	return period
}

// repeats reports whether v is a constant whose lines are all the same.
func (b *Builder) repeats(v View, line int) bool {
	return line < v.Len() && line%v.refs.Period() == 0 && b.isConstant(v)
}

// valuePerLine returns one value for each line of v, if it is a long constant that is even along its lines.
func (b *Builder) valuePerLine(v View) (values View, line int) {
	line = v.refs.Plateau()
	if v.Len() <= longRow || line < shortLine || !b.isConstant(v) {
		return View{}, 0
	}
	return v.Pick(strided.Steps(0, line, v.Len()/line)), line
}
