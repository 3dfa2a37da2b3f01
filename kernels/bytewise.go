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
	const minBytes = 16
	bytes := cols * e.Size()
	if active.routines != nil && e.Size() == 1 && rows > 0 && cols >= minBytes {
		code := active.maxOfTaps[0]
		if cols < 4*active.lanes {
			code = active.maxOfTaps[1]
		}
		job := convertJob{cols: cols, saturation: saturation{flip: 0x80808080 * uint32(e)}}
		for r, step := 0, ceilDiv(longCall, taps*cols); r < rows; r += step {
			job.rows = min(step, rows-r)
			job.dst, job.a = dst.from(r, 0).operand(job.rows, cols), tableOperand(src[r*taps:], taps, job.rows)
			job.call(code)
		}
		return
	}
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
