package plan

import (
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// Each term of a sum is rounded to the precision of the sum so far, so the error grows with its length.
// A transformer on a long window magnifies that past the tolerance, at the worst of its many positions.
// There, long sums are taken in blocks.

const (
	// manyPixels is the number of positions in one row from which sums are taken in blocks.
	manyPixels = 1024
	// sumBlock is the number of terms in a block.
	sumBlock = 64
	// mostBlocks bounds the steps that one product becomes.
	mostBlocks = 6
)

func (p *Product) needsBlocks() bool {
	return p.outputPixels() >= manyPixels && p.Channels >= 4*sumBlock && !p.Depthwise && !p.AsWritten
}

// productInBlocks adds up the products of ranges of the channels. Fusion makes each the next one's residual.
// They stay as written, since a sum that starts from a bias is rounded to the bias's precision.
func (b *Builder) productInBlocks(p Product) (sum View) {
	size := max(sumBlock, roundUp((p.Channels+mostBlocks-1)/mostBlocks, lineWords))
	for first := 0; first < p.Channels; first += size {
		block := p
		block.Channels, block.Bias, block.AsWritten = min(size, p.Channels-first), nil, true
		channels := strided.Steps(first, 1, block.Channels)
		block.Input = p.Input.Pick(strided.Along(p.Input.Len()/p.Channels, p.Channels, 1, channels))
		block.Weights = p.Weights.Pick(strided.Along(p.Taps, p.Channels, p.Cols, channels))
		part := b.plainProduct(block)
		if first > 0 {
			part = b.Binary("Add", kernels.Add, sum, part)
		}
		sum = part
	}
	if p.Bias != nil {
		sum = b.Binary("Add", kernels.Add, sum, b.Floats(p.Bias...).Repeat(p.outputPixels()))
	}
	return sum
}

// weightedSumInBlocks is kernels.WeightedSum. It overwrites partial, which is as long as dst.
func weightedSumInBlocks(dst, partial, weights []float32, rows []*float32) {
	total := kernels.Rows{Data: dst}
	kernels.WeightedSum(dst, weights, rows[:min(sumBlock, len(rows))])
	for first := sumBlock; first < len(rows); first += sumBlock {
		kernels.WeightedSum(partial, weights[first:], rows[first:min(first+sumBlock, len(rows))])
		kernels.Binary(kernels.Add, total, total, kernels.Rows{Data: partial}, kernels.SplatNone, 1, len(dst))
	}
}
