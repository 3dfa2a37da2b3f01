package atomicfile

import "bufio"

const bufferSize = 64 << 10

// Buffered is a File behind a buffer. Its first write error sticks, so Commit reports it again.
type Buffered struct {
	*bufio.Writer
	File *File
	Path string
}

// CreateBuffered is Create with a buffer.
func CreateBuffered(path string) (*Buffered, error) {
	file, err := Create(path)
	if err != nil {
		return nil, err
	}
	return &Buffered{bufio.NewWriterSize(file, bufferSize), file, path}, nil
}

// Send writes data, and does not keep a pipe's reader waiting for it.
func (o *Buffered) Send(data []byte) error {
	if _, err := o.Write(data); err != nil || !o.File.Direct() {
		return err
	}
	return o.Flush()
}

// Commit flushes the buffer, and moves the file into place.
func (o *Buffered) Commit() error {
	defer o.File.Abort()
	if err := o.Flush(); err != nil {
		return err
	}
	return o.File.Commit()
}
