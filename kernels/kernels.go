package kernels

import "unsafe"

//go:generate go run -C _gen . ..

// Rows is a strided matrix: row r starts at Data[r*Stride]. A Stride of 0 repeats one row.
type Rows struct {
	Data   []float32
	Stride int
}

func (r Rows) row(i, cols int) []float32 { return r.Data[i*r.Stride:][:cols] }

// from drops the rows and columns before a position.
func (r Rows) from(row, col int) Rows { return Rows{r.Data[row*r.Stride+col:], r.Stride} }

// operand checks that r holds so many rows and columns, of which there is at least one each.
func (r Rows) operand(rows, cols int) operand {
	_, _ = &r.Data[(rows-1)*r.Stride+cols-1], &r.Data[cols-1] // It reads neither, which another core may be writing.
	return operand{unsafe.Pointer(unsafe.SliceData(r.Data)), 4 * r.Stride}
}

// longCall is the most elements that one call of a routine is given, where the work can be
// divided. Assembly cannot be preempted, so a longer call would hold up the garbage collector.
const longCall = 1 << 16

const cacheLine = 64

// aligned drops the floats before the first cache line that starts within data.
func aligned(data []float32) []float32 {
	return data[-uintptr(unsafe.Pointer(unsafe.SliceData(data)))%cacheLine/4:]
}

func makeAligned(n int) []float32 { return aligned(make([]float32, n+cacheLine/4))[:n] }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, step int) int { return ceilDiv(a, step) * step }

// lowBits is the mask of the first n lanes.
func lowBits(n int) int { return 1<<(n&31) - 1 }
