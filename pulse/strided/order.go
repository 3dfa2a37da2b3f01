package strided

import (
	"cmp"
	"slices"
)

// Order returns the places of s, sorted by their offsets. Equal offsets keep their order.
func (s Seq) Order() Seq {
	if order, found := s.orderByBlocks(); found {
		return order
	}
	return Of(sortedPlaces(s.List()))
}

// orderByBlocks succeeds if no two blocks interleave, nor two axes of one.
func (s Seq) orderByBlocks() (Seq, bool) {
	blocks := slices.Clone(s.blocks)
	slices.SortStableFunc(blocks, func(x, y Block) int {
		a, _ := x.Bounds()
		b, _ := y.Bounds()
		return cmp.Compare(a, b)
	})
	var order Builder
	for i, block := range blocks {
		places, nested := block.order()
		if !nested || (i > 0 && !blocks[i-1].precedes(block)) {
			return Seq{}, false
		}
		order.appendBlock(places.Start, places.Axes)
	}
	return order.Seq(), s.list == nil
}

// precedes reports whether all of b sorts before all of next.
func (b Block) precedes(next Block) bool {
	_, most := b.Bounds()
	least, _ := next.Bounds()
	return most < least || (most == least && b.Place < next.Place)
}

// order returns the block's places by their offsets, if each stride steps over all the shorter ones.
func (b Block) order() (places Block, nested bool) {
	type pair struct {
		Axis           // of places
		distance int64 // of offsets
	}
	pairs, step := make([]pair, len(b.Axes)), int64(1)
	places.Start = int64(b.Place)
	for k, axis := range slices.Backward(b.Axes) {
		pairs[k] = pair{Axis{axis.Size, step}, axis.Stride}
		if axis.Stride < 0 {
			pairs[k] = pair{Axis{axis.Size, -step}, -axis.Stride}
			places.Start += int64(axis.Size-1) * step
		}
		step *= int64(axis.Size)
	}
	slices.SortStableFunc(pairs, func(x, y pair) int { return cmp.Compare(y.distance, x.distance) })
	var span int64
	places.Axes = make([]Axis, len(pairs))
	for k, p := range slices.Backward(pairs) {
		if p.distance != 0 && p.distance <= span {
			return Block{}, false
		}
		places.Axes[k], span = p.Axis, span+int64(p.Size-1)*p.distance
	}
	return places, true
}

// sortedPlaces is a radix sort, since a gather may have millions of offsets.
func sortedPlaces(offsets []int64) []int32 {
	least, varying := slices.Min(offsets), int64(0)
	places, spare := make([]int32, len(offsets)), make([]int32, len(offsets))
	for i, offset := range offsets {
		places[i], varying = int32(i), varying|(offset-least)
	}
	for shift := 0; varying>>shift != 0; shift += 8 {
		if uint8(varying>>shift) == 0 {
			continue
		}
		var next [257]int
		for _, offset := range offsets {
			next[int(uint8((offset-least)>>shift))+1]++
		}
		for digit := range 256 {
			next[digit+1] += next[digit]
		}
		for _, place := range places {
			digit := uint8((offsets[place] - least) >> shift)
			spare[next[digit]], next[digit] = place, next[digit]+1
		}
		places, spare = spare, places
	}
	return places
}
