package kernels

import "unsafe"

// Lookup replaces each byte by the table's entry for it. An int8 of -1 takes entry 255.
func Lookup(dst, src ByteRows, table *[256]byte, rows, cols int) {
	for r := range rows {
		out := dst.row(r, cols)
		for c, x := range src.row(r, cols) {
			out[c] = table[x]
		}
	}
}

// MaxOfTaps sets each value to the greatest in its column. src holds the addresses of each row in
// turn: taps of them, with cols integers at each.
func MaxOfTaps(e Element, dst ByteRows, src []*byte, taps, rows, cols int) {
	bytes := cols * e.Size()
	for r := range rows {
		out, row := dst.row(r, bytes), src[r*taps:][:taps]
		copy(out, unsafe.Slice(row[0], bytes))
		for _, address := range row[1:] {
			in := unsafe.Slice(address, bytes)
			for c := range cols {
				e.set(out, c, max(e.get(out, c), e.get(in, c)))
			}
		}
	}
}
