package signal

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

const (
	// maxArrayBytes bounds the memory of all the tensors loaded from one file.
	maxArrayBytes = 1 << 30
	maxArrays     = 4096
)

// ReadNPY loads a whole .npy file, or standard input for "-". Floats of any width become Float32,
// and integers become Int32 if their type fits in it, or else Int64.
func ReadNPY(path string) (*pulse.Tensor, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		file, err = openFile(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return DecodeNPY(file, path)
}

// DecodeNPY is ReadNPY for a file that is open. Errors start with its name.
func DecodeNPY(file io.Reader, name string) (*pulse.Tensor, error) {
	budget := int64(maxArrayBytes)
	x, err := loadArray(file, &budget)
	return x, fault.Wrap(err, fault.FileUnreadable, "%s", name)
}

// ReadNPZ loads every array of an .npz file by name, as ReadNPY does.
func ReadNPZ(path string) (map[string]*pulse.Tensor, error) {
	data, size, release, err := openSeekable(path)
	if err != nil {
		return nil, err
	}
	defer release()
	archive, err := zip.NewReader(data, size)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileMalformed, "%s (%d bytes) is cut short, or not an .npz file", path, size)
	}
	if len(archive.File) > maxArrays {
		return nil, fault.New(fault.FileTooLarge, "%s has %d arrays, and the limit is %d", path, len(archive.File), maxArrays)
	}
	arrays, budget := map[string]*pulse.Tensor{}, int64(maxArrayBytes)
	for _, entry := range archive.File {
		name := strings.TrimSuffix(entry.Name, ".npy")
		if arrays[name] != nil {
			return nil, fault.New(fault.FileMalformed, "%s has two arrays named %q", path, name)
		}
		arrays[name], err = loadEntry(entry, &budget)
		if err != nil {
			return nil, fault.Wrap(err, fault.FileMalformed, "%s, array %q", path, name)
		}
	}
	return arrays, nil
}

// openSeekable holds standard input in memory, since a zip file's index comes last.
func openSeekable(path string) (data io.ReaderAt, size int64, release func(), err error) {
	if path == "-" {
		all, err := io.ReadAll(io.LimitReader(os.Stdin, maxArrayBytes+1))
		if len(all) > maxArrayBytes {
			err = fault.New(fault.FileTooLarge, "it is past the limit of %d MiB", maxArrayBytes>>20)
		}
		return bytes.NewReader(all), int64(len(all)), func() {}, fault.Wrap(err, fault.FileUnreadable, "standard input")
	}
	file, err := openFile(path)
	if err != nil {
		return nil, 0, nil, err
	}
	size, err = file.Seek(0, io.SeekEnd)
	if err != nil {
		file.Close()
	}
	return file, size, func() { file.Close() }, fault.Wrap(err, fault.FileUnreadable, "cannot read the input")
}

func loadEntry(entry *zip.File, budget *int64) (*pulse.Tensor, error) {
	input, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return loadArray(input, budget)
}

// checkArrayEnd refuses bytes after an array. Reaching the end also verifies an archive's checksum.
func checkArrayEnd(input io.Reader) error {
	var next [len(npySignature)]byte
	switch n, err := io.ReadFull(input, next[:]); {
	case err != nil && !isEnd(err):
		return err
	case string(next[:n]) == npySignature:
		return fault.New(fault.FileAmbiguous, "it holds several arrays, one after another; join them with numpy.concatenate, and save that")
	case n > 0:
		return fault.New(fault.FileAmbiguous, "it has more data than the shape in its header; save the array again")
	}
	return nil
}

func loadArray(input io.Reader, budget *int64) (*pulse.Tensor, error) {
	header, err := readNPYHeader(input)
	if err != nil {
		return nil, err
	}
	return header.load(input, budget)
}

// load reads the elements that follow the header, and takes their memory out of budget.
func (h npyHeader) load(input io.Reader, budget *int64) (x *pulse.Tensor, err error) {
	width := int64(8)
	if h.dtype == pulse.Float32 {
		width = 4
	}
	count := product(h.shape)
	if count > *budget/width || slices.ContainsFunc(h.shape, func(size int64) bool { return size > math.MaxInt32 }) {
		return nil, fault.New(fault.FileTooLarge, "shape %v is past the limit of %d MiB for the arrays of a file that is loaded whole", h.shape, maxArrayBytes>>20)
	}
	*budget -= count * width
	x = &pulse.Tensor{Type: h.dtype}
	for _, size := range h.shape {
		x.Shape = append(x.Shape, int(size))
	}
	if h.dtype == pulse.Float32 {
		x.Floats, err = readElements(input, h, x.Shape, h.element.float)
	} else {
		x.Ints, err = readElements(input, h, x.Shape, h.element.integer)
	}
	if err != nil {
		return nil, err
	}
	if h.element.class == 'u' && slices.ContainsFunc(x.Ints, func(value int64) bool { return value < 0 }) {
		return nil, fault.New(fault.FileMalformed, "it holds a uint64 value that is too large for int64")
	}
	return x, checkArrayEnd(input)
}

// readElements grows its result as bytes arrive, so a false shape costs no memory.
func readElements[T any](input io.Reader, h npyHeader, shape []int, convert func([]byte) T) ([]T, error) {
	count, size := int(product(h.shape)), h.element.size
	buffer := make([]byte, min(count, bufferSize/size)*size)
	values := make([]T, 0, len(buffer)/size)
	for len(values) < count {
		block := buffer[:min(count-len(values), len(buffer)/size)*size]
		if n, err := io.ReadFull(input, block); err != nil {
			return nil, cutShort(err, fmt.Sprintf("after %d of the %d elements of shape %v", len(values)+n/size, count, shape))
		}
		if len(values) == cap(values) {
			values = append(make([]T, 0, min(count, 4*len(values))), values...)
		}
		for ; len(block) > 0; block = block[size:] {
			values = append(values, convert(block))
		}
	}
	if h.fortran {
		return toRowMajor(values, shape), nil
	}
	return values, nil
}

func toRowMajor[T any](columnMajor []T, shape []int) []T {
	result := make([]T, len(columnMajor))
	for from, value := range columnMajor {
		to := 0
		for _, size := range shape {
			to, from = to*size+from%size, from/size
		}
		result[to] = value
	}
	return result
}

// startNPY streams an array whose first axis is time.
func (r *Reader) startNPY() error {
	h, err := readNPYHeader(r.source)
	if err != nil {
		return err
	}
	if len(h.shape) == 0 {
		return fault.New(fault.FileMalformed, "it holds a scalar, and a signal needs a time axis")
	}
	if err := r.setChannels(product(h.shape[1:])); err != nil {
		return fault.Wrap(err, fault.FileMalformed, "time must be the first axis of shape %v", h.shape)
	}
	r.Frames = h.shape[0]
	if !h.fortran {
		frames := r.frameReader(h.element.codec(), r.Frames)
		r.next = func(dst []float32) (int, error) {
			n, err := frames(dst)
			if errors.Is(err, io.EOF) {
				err = cmp.Or(checkArrayEnd(r.source), err)
			}
			return n, err
		}
		return nil
	}
	// In Fortran order, not even the first frame is whole before the last channel begins.
	h.dtype = pulse.Float32
	x, err := h.load(r.source, new(int64(maxArrayBytes)))
	if err != nil {
		return err
	}
	r.next = func(dst []float32) (int, error) {
		n := copy(dst, x.Floats)
		x.Floats = x.Floats[n:]
		if n == 0 {
			return 0, io.EOF
		}
		return n, nil
	}
	return nil
}
