package offline

import (
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/pulsed/pulsed/internal/atomicfile"
)

// A textFile takes lines: it is a file of their own, or one input's share of a file for several.
type textFile interface {
	io.Writer
	// header takes the line that names a table's columns.
	header(line []byte) error
	// source returns the input that each line must name, or "".
	source() string
	// pass hands what was written to a pipe's reader.
	pass() error
	Commit() error
	Abort()
}

func (d Destination) createText() (textFile, error) {
	if d.share != nil {
		return d.share, nil
	}
	file, err := atomicfile.CreateBuffered(d.Path)
	return ownText{file}, err
}

type ownText struct{ *atomicfile.Buffered }

func (t ownText) header(line []byte) error { return t.Send(line) }

func (ownText) source() string { return "" }

func (t ownText) pass() error { return t.Send(nil) }

func (t ownText) Abort() {
	_ = t.pass() // A pipe gets the lines before the fault.
	t.File.Abort()
}

// Printable quotes a text that would garble a terminal's line.
func Printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// linePrefix says which input a plain line belongs to, if there are several.
func linePrefix(input string) string {
	if input == "" {
		return ""
	}
	return Printable(input) + ": "
}
