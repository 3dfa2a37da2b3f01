package memory

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Go aligns a large allocation to 8 kB, which is within a page on some ARM systems.
func TestOnlyWholePagesAreGivenBack(t *testing.T) {
	page := unix.Getpagesize()
	for _, c := range []struct{ from, to, firstPage, pages int }{
		{page, 3 * page, 1, 2}, {page, 3*page - 1, 1, 1}, {page / 2, 3 * page, 1, 2}, {1, page - 1, 0, 0}, {page, page, 0, 0},
	} {
		_, data, _ := alignedTo(page, 4*page)
		want := bytes.Repeat([]byte{1}, len(data))
		copy(data, want)
		giveBack(data[c.from:c.to])
		clear(want[c.firstPage*page:][:c.pages*page])
		require.True(t, bytes.Equal(want, data), "%+v", c)
	}
}
