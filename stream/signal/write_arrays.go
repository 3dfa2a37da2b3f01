package signal

import (
	"archive/zip"
	"bufio"
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// WriteNPY saves a whole tensor, so that a failure leaves an older file whole. The path "-" is
// standard output.
func WriteNPY(path string, x *pulse.Tensor) error {
	out, err := atomicfile.CreateBuffered(path)
	if err != nil {
		return err
	}
	defer out.File.Abort()
	if err := writeArray(out, x); err != nil {
		return err
	}
	return out.Commit()
}

// WriteNPZ saves whole tensors by name, as WriteNPY does.
func WriteNPZ(path string, arrays map[string]*pulse.Tensor) error {
	out, err := atomicfile.CreateBuffered(path)
	if err != nil {
		return err
	}
	return commitArchive(out, arrays, func(x *pulse.Tensor, entry io.Writer) error { return writeArray(entry, x) })
}

// NPZWriter streams several time-major arrays into an .npz file, in constant memory. An older file
// stays whole until Commit.
type NPZWriter struct {
	out    *atomicfile.Buffered
	arrays map[string]*spool
}

// CreateNPZ starts an .npz file. The path "-" is standard output.
func CreateNPZ(path string) (*NPZWriter, error) {
	out, err := atomicfile.CreateBuffered(path)
	if err != nil {
		return nil, err
	}
	return &NPZWriter{out, map[string]*spool{}}, nil
}

// Append extends the named array along its first axis. The first call for a name, which may have
// no rows, fixes the type and the other axes.
func (w *NPZWriter) Append(name string, rows *pulse.Tensor) error {
	if err := checkTensor(rows); err != nil {
		return err
	}
	if len(rows.Shape) == 0 {
		return fault.New(fault.InputShape, "array %q: a scalar has no axis to extend", name)
	}
	array := w.arrays[name]
	if array == nil {
		var err error
		array, err = newSpool(w.out, rows.Type, rows.Shape[1:])
		if err != nil {
			return err
		}
		w.arrays[name] = array
	}
	if rows.Type != array.dtype || !slices.Equal(rows.Shape[1:], array.rowShape) {
		return fault.New(fault.InputShape, "array %q has rows of %v%v, and not %v%v", name, array.dtype, array.rowShape, rows.Type, rows.Shape[1:])
	}
	return array.append(rows, rows.Shape[0])
}

// Commit completes the file and moves it into place.
func (w *NPZWriter) Commit() error {
	defer w.Abort()
	return commitArchive(w.out, w.arrays, (*spool).copyTo)
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (w *NPZWriter) Abort() {
	for _, array := range w.arrays {
		array.release()
	}
	w.out.File.Abort()
}

func commitArchive[T any](out *atomicfile.Buffered, arrays map[string]T, write func(T, io.Writer) error) error {
	defer out.File.Abort()
	archive := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		// A fixed date makes equal arrays give equal files.
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)})
		if err == nil {
			err = write(arrays[name], entry)
		}
		if err != nil {
			return fault.Wrap(err, fault.CannotSave, "array %q", name)
		}
	}
	if err := archive.Close(); err != nil {
		return fault.Wrap(err, fault.CannotSave, "cannot complete the archive")
	}
	return out.Commit()
}

func elementCount(x *pulse.Tensor) int { return len(pulse.MemoryOf(x)) / x.Type.Size() }

func checkTensor(x *pulse.Tensor) error {
	if descriptors[x.Type] == "" || len(x.Shape) > maxNPYAxes || int64(elementCount(x)) != product(widen(x.Shape)) {
		return fault.New(fault.InputShape, "a tensor of type %v and shape %v with %d elements cannot be saved", x.Type, x.Shape, elementCount(x))
	}
	return nil
}

func writeArray(w io.Writer, x *pulse.Tensor) error {
	if err := checkTensor(x); err != nil {
		return err
	}
	if _, err := w.Write(encodeNPYHeader(x.Type, widen(x.Shape))); err != nil {
		return err
	}
	_, err := writeElements(w, x, nil)
	return err
}

// writeElements returns its buffer for the next call.
func writeElements(w io.Writer, x *pulse.Tensor, buffer []byte) (_ []byte, err error) {
	const block = bufferSize / 8
	for from, count := 0, elementCount(x); from < count && err == nil; from += block {
		buffer = appendElements(buffer[:0], x, from, min(from+block, count))
		_, err = w.Write(buffer)
	}
	return buffer, err
}

func widen(shape []int) []int64 {
	wide := make([]int64, len(shape))
	for axis, size := range shape {
		wide[axis] = int64(size)
	}
	return wide
}

// A spool keeps an array's rows on disk until their count, which its header needs, is known.
type spool struct {
	file     *os.File
	writer   *bufio.Writer
	buffer   []byte
	dtype    pulse.DType
	rowShape []int
	rows     int64
}

func newSpool(out *atomicfile.Buffered, dtype pulse.DType, rowShape []int) (*spool, error) {
	file, err := os.CreateTemp(out.File.ScratchDir(), ".pulse-*.tmp")
	if err != nil {
		return nil, fault.Wrap(err, fault.CannotSave, "cannot store rows")
	}
	// Where an open file can be removed, not even a killed process leaves it behind.
	os.Remove(file.Name())
	return &spool{file: file, writer: bufio.NewWriter(file), dtype: dtype, rowShape: slices.Clone(rowShape)}, nil
}

func (s *spool) append(x *pulse.Tensor, rows int) (err error) {
	s.rows += int64(rows)
	s.buffer, err = writeElements(s.writer, x, s.buffer)
	return fault.Wrap(err, fault.CannotSave, "cannot store rows")
}

func (s *spool) copyTo(w io.Writer) error {
	_, headerErr := w.Write(encodeNPYHeader(s.dtype, append([]int64{s.rows}, widen(s.rowShape)...)))
	err := cmp.Or(headerErr, s.writer.Flush())
	if err == nil {
		_, err = io.Copy(w, io.NewSectionReader(s.file, 0, 1<<62))
	}
	return fault.Wrap(err, fault.CannotSave, "cannot copy the stored rows")
}

func (s *spool) release() {
	if s.file.Close() == nil {
		os.Remove(s.file.Name())
	}
}
