package tflite

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

// wireTypes gives the type in which each of the file's travels.
var wireTypes = map[schema.Type]pulse.DType{
	schema.Float32: pulse.Float32, schema.Float16: pulse.Float32, schema.BFloat16: pulse.Float32, schema.Float64: pulse.Float64,
	schema.Int4: pulse.Int8, schema.Int8: pulse.Int8, schema.Uint8: pulse.Uint8, schema.Int16: pulse.Int16, schema.Uint16: pulse.Uint16,
	schema.Int32: pulse.Int32, schema.Int64: pulse.Int64, schema.Bool: pulse.Bool,
}

var storedBits = map[schema.Type]int{
	schema.Float32: 32, schema.Float16: 16, schema.BFloat16: 16, schema.Float64: 64, schema.Int4: 4, schema.Int8: 8,
	schema.Uint8: 8, schema.Int16: 16, schema.Uint16: 16, schema.Int32: 32, schema.Int64: 64, schema.Bool: 8,
}

func isQuantised(x *schema.Tensor) bool { return wireTypes[x.Type].Narrow() && len(x.Scales) > 0 }

// formatOf returns what a tensor's counts stand for. Integers with no scale stand for themselves.
func formatOf(x *schema.Tensor) (quant.Format, error) {
	format := quant.Format{Type: wireTypes[x.Type], Scale: 1}
	if format.Type == pulse.Float32 {
		return quant.Float, nil
	} else if len(x.Scales) == 0 {
		return format, nil
	}
	zero := first(x.Zeros, 0)
	least, most := format.Range()
	// The converter gives a scale of 0 to what was always 0 in calibration.
	format.Scale, format.Zero = cmp.Or(x.Scales[0], math.SmallestNonzeroFloat32), int32(zero)
	switch {
	case len(x.Scales) > 1:
		return format, fault.New(fault.Unsupported, "it has a scale for each channel, which only weights may have")
	case !(format.Scale > 0 && format.Scale <= math.MaxFloat32) || zero < int64(least) || zero > int64(most):
		return format, fault.New(fault.Malformed, "its scale %v or its zero point %d is out of range for %v", format.Scale, zero, x.Type)
	}
	return format, nil
}

func first[T any](list []T, otherwise T) T {
	if len(list) == 0 {
		return otherwise
	}
	return list[0]
}

// checkShape returns the elements of a shape that is fixed and within the limits.
func checkShape(shape []int) (int, error) {
	room := 1.0
	for _, size := range shape {
		room *= float64(max(size, 1))
		if size < 0 {
			return 0, fault.New(fault.Malformed, "its shape %v has a negative size", shape)
		}
	}
	if room > limit.Elements || len(shape) > limit.Rank {
		return 0, fault.New(fault.TensorTooLarge, "its shape is past the limit of %d elements or %d axes", limit.Elements, limit.Rank)
	}
	return opkit.Elements(shape), nil
}

// allocate returns zeros. Many tensors may share one buffer, so the file's size does not bound them.
func (t *target) allocate(kind pulse.DType, shape ...int) (*pulse.Tensor, error) {
	t.allocated += int64(opkit.Elements(shape)) * int64(kind.Size())
	if t.allocated > 2*limit.FileBytes {
		return nil, fault.New(fault.TensorTooLarge, "the model's constants need more than %d MiB", 2*limit.FileBytes>>20)
	}
	return pulse.NewTensor(kind, shape...), nil
}

// decode returns the value of a constant.
func (t *target) decode(x *schema.Tensor) (_ *pulse.Tensor, err error) {
	if wireTypes[x.Type] == 0 {
		return nil, fault.New(fault.Unsupported, "constants of %v are not supported", x.Type)
	} else if x.Obstacle != "" {
		return nil, fault.New(fault.Unsupported, "%s", x.Obstacle)
	}
	elements, err := checkShape(x.Shape)
	if err != nil {
		return nil, err
	}
	var data []byte
	if section := t.sections[x.Buffer]; section != nil {
		data, err = section.Bytes()
	} else if x.Buffer != nil {
		data = x.Buffer.Data
	}
	bits := int64(storedBits[x.Type])
	switch {
	case err != nil:
		return nil, err
	case x.Sparsity != nil:
		stored, err := t.elements(x.Type, data, []int{int(min(8*int64(len(data))/bits, limit.Elements))})
		if err != nil {
			return nil, err
		}
		return t.densify(stored, x)
	case int64(len(data)) < (int64(elements)*bits+7)/8:
		return nil, fault.New(fault.Malformed, "its %d bytes do not fill its shape %v", len(data), x.Shape)
	}
	return t.elements(x.Type, data, x.Shape)
}

var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// elements reads data, which is aligned and long enough. It copies only what it must convert.
func (t *target) elements(kind schema.Type, data []byte, shape []int) (*pulse.Tensor, error) {
	to, count := wireTypes[kind], opkit.Elements(shape)
	switch asStored := littleEndian && storedBits[kind] == 8*to.Size(); {
	case asStored && to == pulse.Float32:
		return &pulse.Tensor{Type: to, Shape: shape, Floats: memory.As[float32](data)[:count]}, nil
	case asStored && to.Narrow():
		return &pulse.Tensor{Type: to, Shape: shape, Bytes: data[:count*to.Size()]}, nil
	}
	x, err := t.allocate(to, shape...)
	for i, le := 0, binary.LittleEndian; i < count && err == nil; i++ {
		switch kind {
		case schema.Float32:
			x.Floats[i] = math.Float32frombits(le.Uint32(data[4*i:]))
		case schema.Float16:
			x.Floats[i] = importer.FromFloat16(uint64(le.Uint16(data[2*i:])))
		case schema.BFloat16:
			x.Floats[i] = importer.FromBFloat16(uint64(le.Uint16(data[2*i:])))
		case schema.Int4: // The low half of a byte comes first.
			x.SetInt(i, int64(int8(data[i/2]<<(4-4*(i%2)))>>4))
		case schema.Bool:
			x.Ints[i] = int64(min(data[i], 1))
		case schema.Int8, schema.Uint8:
			x.Bytes[i] = data[i]
		case schema.Int16, schema.Uint16:
			x.SetInt(i, int64(le.Uint16(data[2*i:])))
		case schema.Int32:
			x.Ints[i] = int64(int32(le.Uint32(data[4*i:])))
		default:
			x.Ints[i] = int64(le.Uint64(data[8*i:]))
		}
	}
	return x, err
}

var errSparsity = fault.New(fault.Malformed, "its sparse indices do not fit its shape and its values")

// densify puts the stored elements of a sparse tensor in their places, among zeros.
func (t *target) densify(stored *pulse.Tensor, x *schema.Tensor) (*pulse.Tensor, error) {
	levels := x.Sparsity.Levels
	sizes, strides, err := sparseAxes(x)
	if err != nil {
		return nil, err
	}
	dense, err := t.allocate(stored.Type, x.Shape...)
	if err != nil {
		return nil, err
	}
	// Each entry of a level is the offset at which its part of the tensor starts.
	entries := []int{0}
	for _, level := range levels {
		var next []int
		size, stride := sizes[level.Axis], strides[level.Axis]
		if level.Segments != nil && (len(level.Segments) <= len(entries) || !slices.IsSorted(level.Segments) ||
			level.Segments[0] < 0 || level.Segments[len(entries)] > len(level.Indices)) {
			return nil, errSparsity
		} else if level.Segments == nil && int64(len(entries))*int64(size) > int64(max(stored.Len(), maxSparseRows)) {
			return nil, errSparsity
		}
		for i, start := range entries {
			places := level.Indices
			if level.Segments == nil {
				places = opkit.Iota(size)
			} else {
				places = places[level.Segments[i]:level.Segments[i+1]]
			}
			for _, place := range places {
				if place < 0 || place >= size {
					return nil, errSparsity
				}
				next = append(next, start+place*stride)
			}
		}
		entries = next
	}
	if len(entries) > stored.Len() {
		return nil, errSparsity
	}
	for i, offset := range entries {
		opkit.CopyElements(dense, offset, stored, i, 1)
	}
	return dense, nil
}

// maxSparseRows bounds the rows of a sparse tensor, which take no room in the file if they are empty.
const maxSparseRows = 1 << 20

// sparseAxes returns the size and stride of each axis of a sparse tensor, and then of each axis of its blocks.
func sparseAxes(x *schema.Tensor) (sizes, strides []int, err error) {
	levels, rank := x.Sparsity.Levels, len(x.Shape)
	byAxis := slices.SortedFunc(slices.Values(levels), func(a, b schema.Level) int { return a.Axis - b.Axis })
	numbered := slices.EqualFunc(byAxis, opkit.Iota(rank+len(x.Sparsity.Blocked)), func(l schema.Level, axis int) bool { return l.Axis == axis })
	if !numbered {
		return nil, nil, errSparsity
	}
	sizes = slices.Clone(x.Shape)
	for axis := range rank {
		strides = append(strides, opkit.Elements(x.Shape[axis+1:]))
	}
	for i, axis := range x.Sparsity.Blocked {
		block := byAxis[rank+i].Size
		if axis < 0 || axis >= rank || block < 1 || sizes[axis]%block != 0 {
			return nil, nil, errSparsity
		}
		sizes, strides = append(sizes, block), append(strides, strides[axis])
		sizes[axis], strides[axis] = sizes[axis]/block, strides[axis]*block
	}
	return sizes, strides, nil
}
