package signal

import (
	"archive/zip"
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"codeberg.org/sbinet/npyio/npz"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

func npyFile(descriptor, fortran, shape, data string) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", descriptor, fortran, shape)
	return append(le.AppendUint32([]byte(npySignature+"\x02\x00"), uint32(len(header))), header+data...)
}

func saved(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func floats(values []float32, shape ...int) *pulse.Tensor {
	return &pulse.Tensor{Type: pulse.Float32, Shape: shape, Floats: values}
}

func ints(dtype pulse.DType, values []int64, shape ...int) *pulse.Tensor {
	return &pulse.Tensor{Type: dtype, Shape: shape, Ints: values}
}

func TestNumPyForms(t *testing.T) {
	for _, c := range []struct {
		data []byte
		want *pulse.Tensor
	}{
		{npyFile("<f2", "False", "4,", "\x00\x3c\x00\xc1\x01\x00\x00\xfc"), floats([]float32{1, -2.5, 0x1p-24, float32(math.Inf(-1))}, 4)},
		{npyFile(">f8", "False", "", "\x3f\xe0\x00\x00\x00\x00\x00\x00"), floats([]float32{0.5})},
		{npyFile("<f4", "True", "0, 3", ""), floats([]float32{}, 0, 3)},
		{npyFile(">i2", "False", "2,", "\xff\xfe\x01\x00"), ints(pulse.Int32, []int64{-2, 256}, 2)},
		{npyFile("<u4", "False", "1L,", "\xff\xff\xff\xff"), ints(pulse.Int64, []int64{math.MaxUint32}, 1)},
		{npyFile("|b1", "False", "2,", "\x00\x01"), ints(pulse.Bool, []int64{0, 1}, 2)},
		{npyFile("|u1", "True", "2, 3, 2", "\x00\x06\x02\x08\x04\x0a\x01\x07\x03\x09\x05\x0b"), ints(pulse.Int32, []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 2, 3, 2)},
	} {
		got, err := ReadNPY(saved(t, "in.npy", c.data))
		require.NoError(t, err)
		assert.Equal(t, c.want, got)

		var compressed bytes.Buffer
		archive := zip.NewWriter(&compressed)
		entry, err := archive.Create("a/b:0.npy")
		require.NoError(t, err)
		_, err = entry.Write(c.data)
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		arrays, err := ReadNPZ(saved(t, "in.npz", compressed.Bytes()))
		require.NoError(t, err)
		assert.Equal(t, map[string]*pulse.Tensor{"a/b:0": c.want}, arrays)
	}
}

func TestNumPyFaults(t *testing.T) {
	for cause, c := range map[string]struct {
		data []byte
		code fault.Code
	}{
		"not a NumPy array":  {[]byte("1,2,3"), fault.FileMalformed},
		"header has":         {[]byte(npySignature + "\x02\x00\xff\xff\xff\xff"), fault.FileTooLarge},
		`dtype "|O"`:         {npyFile("|O", "False", "1,", ""), fault.FileMalformed},
		"(-1,)":              {npyFile("<f4", "False", "-1,", ""), fault.FileMalformed},
		"limit of 1024 MiB":  {npyFile("<f4", "False", "1073741824, 1073741824, 16", ""), fault.FileTooLarge},
		"1 of the 200000000": {npyFile("<f4", "False", "200000000,", "abcd"), fault.FileTruncated},
		"too large for int":  {npyFile("<u8", "False", "", "\x00\x00\x00\x00\x00\x00\x00\x80"), fault.FileMalformed},
	} {
		_, err := ReadNPY(saved(t, "in.npy", c.data))
		require.ErrorIs(t, err, c.code, cause)
		assert.ErrorContains(t, err, cause)
	}
}

func TestNPYStreamsTimeMajorInEitherOrder(t *testing.T) {
	for fortran, data := range map[string]string{"False": "\x01\x02\x03\x04\x05\xfa", "True": "\x01\x03\x05\x02\x04\xfa"} {
		r, samples, err := readPiped(npyFile("|i1", fortran, "3, 2", data), "pipe", ReadOptions{})
		require.NoError(t, err)
		assert.Equal(t, []float32{1, 2, 3, 4, 5, -6}, samples)
		assert.Equal(t, []any{2, int64(3)}, []any{r.Channels, r.Frames})
	}
	_, _, err := readPiped(npyFile("<f4", "False", "1, 16000", ""), "pipe", ReadOptions{})
	assert.ErrorContains(t, err, "time must be the first axis")
}

func TestWrittenArraysReadBack(t *testing.T) {
	long := make([]float32, 100_001)
	long[100_000] = 1
	arrays := map[string]*pulse.Tensor{
		"long": floats(long, len(long)), "scalar": ints(pulse.Int64, []int64{-1 << 40}), "empty": floats([]float32{}, 2, 0),
		"i32": ints(pulse.Int32, []int64{-1, 2}, 1, 2), "mask": ints(pulse.Bool, []int64{1, 0}, 2),
	}
	path := filepath.Join(t.TempDir(), "out.npz")
	require.NoError(t, WriteNPZ(path, arrays))
	require.ErrorIs(t, WriteNPZ(path, map[string]*pulse.Tensor{"short": floats(nil, 3)}), fault.InputShape)
	got, err := ReadNPZ(path)
	require.NoError(t, err)
	assert.Equal(t, arrays, got)

	independent, err := npz.Open(path)
	require.NoError(t, err)
	defer independent.Close()
	var values []int32
	require.NoError(t, independent.Read("i32.npy", &values))
	assert.Equal(t, []int32{-1, 2}, values)

	damaged := []byte(fileText(t, path))
	damaged[len(damaged)/2]++
	_, err = ReadNPZ(saved(t, "damaged.npz", damaged))
	assert.ErrorContains(t, err, "checksum")

	path = filepath.Join(t.TempDir(), "out.npy")
	require.NoError(t, WriteNPY(path, arrays["i32"]))
	single, err := ReadNPY(path)
	require.NoError(t, err)
	assert.Equal(t, arrays["i32"], single)
}

func TestNPZWriterJoinsRows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.npz")
	w, err := CreateNPZ(path)
	require.NoError(t, err)
	require.NoError(t, w.Append("x", floats([]float32{1, 2}, 1, 2)))
	require.NoError(t, w.Append("none", ints(pulse.Int64, nil, 0, 3)))
	require.NoError(t, w.Append("x", floats([]float32{3, 4, 5, 6}, 2, 2)))
	require.ErrorIs(t, w.Append("x", floats([]float32{1}, 1, 1)), fault.InputShape)
	require.NoError(t, w.Commit())
	got, err := ReadNPZ(path)
	require.NoError(t, err)
	assert.Equal(t, map[string]*pulse.Tensor{"x": floats([]float32{1, 2, 3, 4, 5, 6}, 3, 2), "none": ints(pulse.Int64, []int64{}, 0, 3)}, got)
}

func FuzzNPY(f *testing.F) {
	f.Add(npyFile(">f2", "True", "2, 1", "abcd"))
	f.Add(npyFile("<i4", "False", "1,", "abcd"))
	f.Fuzz(func(t *testing.T, data []byte) { checkAnyInput(t, data, NPY) })
}
