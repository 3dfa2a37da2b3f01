package signal

import (
	"bufio"
	"path/filepath"
	"strings"

	"github.com/pulsed/pulsed/internal/atomicfile"
)

// An output is a buffered atomic file. Its first write error sticks, so commit reports it again.
type output struct {
	*bufio.Writer
	file *atomicfile.File
	// tabs is set for a .tsv file.
	tabs bool
}

func createOutput(path string) (*output, error) {
	file, err := atomicfile.Create(path)
	if err != nil {
		return nil, err
	}
	return &output{bufio.NewWriterSize(file, bufferSize), file, strings.EqualFold(filepath.Ext(path), ".tsv")}, nil
}

// send writes data, and does not keep a pipe's reader waiting for it.
func (o *output) send(data []byte) error {
	if _, err := o.Write(data); err != nil || !o.file.Direct() {
		return err
	}
	return o.Flush()
}

func (o *output) commit() error {
	defer o.file.Abort()
	if err := o.Flush(); err != nil {
		return err
	}
	return o.file.Commit()
}
