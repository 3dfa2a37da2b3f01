// Package importer holds what the importers of all formats share: a model's ports, the options that say
// how it meets a signal, and the sequence, step and window models that follow from those.
// A format only has to build one call of its model, for inputs of given shapes.
//
// It is an inner package: its names may change in any release.
package importer

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/modelfile"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Format is a model in one file format.
type Format interface {
	// Inputs and Outputs return lists that the caller may change.
	Inputs() []Port
	Outputs() []Port
	Hash() [32]byte
	// Store holds the bytes of the large tensors.
	Store() *modelfile.Store
	// Build returns one call of the model. Each input is a source or, if its fact has a value and it
	// is no state, a constant.
	Build(inputs map[string]pulse.Fact, opts Options) (*pulse.Graph, error)
	// Distances returns the values that are computed from an input, with the fewest operators that lead to each.
	Distances(input string) map[string]int
}

// FrameFormat is a format whose models are made to be called once for each frame of a signal.
type FrameFormat interface {
	Format
	// Variables returns the initial values of the state that the model keeps between calls. For each
	// that is among the inputs of Build, the graph has a source and an output of that name.
	Variables() map[string]*pulse.Tensor
}

// File is a model that has been read, and whose operators are all supported.
type File struct{ format Format }

// NewFile is for the reader of a format.
func NewFile(format Format) *File { return &File{format} }

// Port is an input or output as the file declares it. Declared shapes are only hints.
type Port struct {
	Name string
	Type pulse.DType
	// Shape is nil if it is not declared. A symbolic size is not Known, and AxisNames may name it.
	Shape     []pulse.Dim
	AxisNames []string
	// Stored is the narrow type that the file declares, or 0. If there is a Scale too, the port is
	// quantised: a stored q stands for the float Scale×(q−Zero).
	Stored pulse.DType
	Scale  float32
	Zero   int32
	// Classes is set for a classifier's label, and for its scores.
	Classes *Classes

	alias string
}

// Aliased gives a port a second name, such as the one in a TFLite file's signature.
func Aliased(p Port, alias string) Port {
	p.alias = alias
	return p
}

// ShownName returns the name that the model's author gave a port, if the file has kept it.
func ShownName(p Port) string { return cmp.Or(p.alias, p.Name) }

// TakesMissing reports whether the model takes NaN in an input for a missing value.
func TakesMissing(f *File, input string) bool {
	format, knows := f.format.(interface{ TakesMissing(input string) bool })
	return knows && format.TakesMissing(input)
}

// Quantised reports whether the file holds the port's floats as integers.
func (p Port) Quantised() bool { return p.Scale != 0 }

// FormatOf says what a port's stored integers stand for.
func FormatOf(p Port) quant.Format { return quant.Format{Type: p.Stored, Scale: p.Scale, Zero: p.Zero} }

// ToStored converts what a port takes, floats or counts, to the type that the file declares. It saturates.
func ToStored(p Port, w *pulse.Wire) *pulse.Wire {
	switch {
	case p.Stored == 0 || w.Type == p.Stored:
		return w
	case p.Quantised() && w.Type == pulse.Float32:
		return w.Then(quant.Quantize(FormatOf(p), quant.LiteRT))
	case w.Type != pulse.Int32:
		w = w.Then(tensor.Cast(pulse.Int32))
	}
	return w.Then(quant.Requantize(quant.Format{Type: pulse.Int32, Scale: 1}, quant.Format{Type: p.Stored, Scale: 1}, quant.LiteRT))
}

// Hash returns the SHA-256 of the file and its external data.
func (f *File) Hash() [32]byte { return f.format.Hash() }

// Inputs returns the model's inputs.
func (f *File) Inputs() []Port { return f.format.Inputs() }

// Outputs returns the model's outputs.
func (f *File) Outputs() []Port { return f.format.Outputs() }

// HandOver makes a large model give its weights to the next graph and keep none, so that they are in memory
// only once. A later graph reads them from the file again, and is refused if that has changed.
func HandOver(f *File) { f.format.Store().HandOver() }

// HandsOver reports whether HandOver has taken effect. It has none on a small model, or one from memory.
func HandsOver(f *File) bool { return f.format.Store().HandsOver() }

// TakesFrames reports whether the model is made to be called once for each frame, as a TFLite file is.
func TakesFrames(f *File) bool {
	_, takes := f.format.(FrameFormat)
	return takes
}

// HasVariables reports whether the model keeps state of its own between calls.
func HasVariables(f *File) bool { return len(f.variables()) > 0 }

func (f *File) variables() map[string]*pulse.Tensor {
	if format, takes := f.format.(FrameFormat); takes {
		return format.Variables()
	}
	return nil
}

// CheckFile judges the result of a Stat, before the file is read into memory.
func CheckFile(name string, info fs.FileInfo, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Wrap(err, fault.ModelNotFound, "there is no model file %q", name)
	case err != nil:
		return fault.Wrap(err, fault.Unreadable, "cannot read the model")
	case info.Size() > limit.FileBytes:
		return fault.New(fault.ModelTooLarge, "%s has %d bytes, past the limit of %d MiB", name, info.Size(), limit.FileBytes>>20)
	case !info.Mode().IsRegular():
		return fault.New(fault.Unreadable, "%s is not a regular file", name)
	}
	return nil
}

var one = sym.Const(1)

func volume(shape []pulse.Dim) pulse.Dim {
	product := one
	for _, d := range shape {
		product = product.Mul(d)
	}
	return product
}
