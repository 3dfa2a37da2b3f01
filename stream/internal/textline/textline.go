// Package textline reads the lines of text files that people write.
package textline

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewScanner scans lines that end in LF, CRLF or CR. The text is UTF-8, unless a byte-order mark
// says otherwise. A line longer than limit bytes gives bufio.ErrTooLong.
func NewScanner(r io.Reader, limit int) *bufio.Scanner {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, limit+len("\r\n"))
	scanner.Split(splitLine)
	return scanner
}

func splitLine(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}
