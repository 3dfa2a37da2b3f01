package kernels

import (
	"math"
	"slices"
	"unsafe"
)

// A band records which inputs each panel of a banded matrix reads. Its zero value skips nothing.
type band struct {
	segments []int
	blocks   []block
}

func (p *packer) band(blocks []block) band {
	for _, b := range blocks {
		if b.bottom-b.top < p.depth {
			return band{slices.Clone(p.segments), blocks}
		}
	}
	return band{}
}

// spreadNaN gives NaN to the columns that skipped a NaN or infinite input, as its product with
// their zero weight would have.
func (b *band) spreadNaN(dst Rows, src []*float32, rows int) {
	for r := range rows {
		first := 0
		for slot, n := range b.segments {
			inputs := unsafe.Slice(src[r*len(b.segments)+slot], n)
			var sum [1]float32
			Reduce(Add, sum[:], Rows{inputs, n}, 1, n)
			for k := 0; !finite(sum[0]) && k < n; k++ {
				if !finite(inputs[k]) {
					b.spoil(dst.Data[r*dst.Stride:], first+k)
				}
			}
			first += n
		}
	}
}

func (b *band) spoil(row []float32, input int) {
	for _, block := range b.blocks {
		for c := 0; (input < block.top || input >= block.bottom) && c < block.cols; c++ {
			row[block.first+c] = float32(math.NaN())
		}
	}
}

func finite(x float32) bool { return abs(x) <= math.MaxFloat32 }
