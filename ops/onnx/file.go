// Package onnx imports ONNX models as graphs.
package onnx

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/internal/modelfile"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/pulse"
)

type (
	// File is a model that has been read, and whose operators are all supported.
	File = importer.File
	// Options say how a model meets a signal.
	Options = importer.Options
	// Port is an input or output as the file declares it.
	Port = importer.Port
	// Part names the tensors at which a model is cut.
	Part = importer.Part
	// Contents is a model that has been read, whether or not its operators are supported.
	Contents = importer.Contents
)

// An onnxFile is the importer.Format of an ONNX model.
type onnxFile struct {
	model *format.Model
	hash  [32]byte
	store *modelfile.Store
	// classes are those of a classifier's outputs, by name.
	classes map[string]*importer.Classes
	// missing marks the inputs in which NaN is a missing value.
	missing map[string]bool
}

// Load reads a file and returns its graph.
func Load(name string, opts Options) (*pulse.Graph, error) {
	f, err := Read(name)
	if err != nil {
		return nil, err
	}
	importer.HandOver(f)
	return f.Graph(opts)
}

// Read reads a model, and its external data from the same folder.
func Read(name string) (*File, error) {
	c, err := Open(name)
	return whole(c, name, err)
}

// ReadFS is Read within a file system, such as an embed.FS.
func ReadFS(fsys fs.FS, name string) (*File, error) {
	c, err := OpenFS(fsys, name)
	return whole(c, name, err)
}

func whole(c Contents, name string, err error) (*File, error) {
	if err != nil {
		return nil, err
	}
	f, err := c.Cut(Part{})
	return f, fault.Wrap(err, fault.NotModel, "%s", name)
}

// Open is Read for a model that is to be cut.
func Open(name string) (Contents, error) {
	info, err := os.Stat(name)
	if err := importer.CheckFile(name, info, err); err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(name) // The weights may be read again from another working directory.
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read the model")
	}
	origin := modelfile.Origin{Name: name, Open: func() (fs.File, error) { return os.Open(absolute) }}
	return readFile(origin, info.Size(), diskFolder{absolute})
}

// OpenFS is Open within a file system.
func OpenFS(fsys fs.FS, name string) (Contents, error) {
	info, err := fs.Stat(fsys, name)
	if err := importer.CheckFile(name, info, err); err != nil {
		return nil, err
	}
	folder, err := fs.Sub(fsys, path.Dir(name))
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read the model")
	}
	return readFile(modelfile.Origin{Name: name, Open: func() (fs.File, error) { return fsys.Open(name) }}, info.Size(), folder)
}

func readFile(origin modelfile.Origin, size int64, folder fs.FS) (Contents, error) {
	file, err := origin.Open()
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read the model")
	}
	defer file.Close()
	f, err := parse(file, size, origin, folder)
	return f, fault.Wrap(err, fault.NotModel, "%s", origin.Name)
}

// Parse reads a model that has no external data.
func Parse(data []byte) (*File, error) {
	c, err := parse(bytes.NewReader(data), int64(len(data)), modelfile.Origin{}, nil)
	if err != nil {
		return nil, err
	}
	return c.Cut(Part{})
}

func parse(file io.Reader, size int64, origin modelfile.Origin, folder fs.FS) (_ Contents, err error) {
	defer fault.Recover(&err)
	if size == 0 {
		return nil, fault.New(fault.NotModel, "the file is empty; download or export the model again")
	} else if size > limit.FileBytes {
		return nil, fault.New(fault.ModelTooLarge, "the model has %d bytes, past the limit of %d MiB", size, limit.FileBytes>>20)
	}
	store, hasher := &modelfile.Store{}, modelfile.NewHasher()
	defer hasher.Sum()
	model, err := readModel(store.NewReader(file, origin, hasher), size)
	if err != nil {
		return nil, err
	}
	if err := readExternal(model.Graph, folder, limit.FileBytes-size, store, hasher); err != nil {
		return nil, err
	}
	// Older files list their weights among the inputs.
	weights := map[string]bool{}
	for _, t := range model.Graph.Initializers {
		weights[t.Name] = true
	}
	model.Graph.Inputs = slices.DeleteFunc(model.Graph.Inputs, func(v *format.Value) bool { return weights[v.Name] })
	sortNodes(model.Graph)
	declareRows(model.Graph)
	return &contents{onnxFile{model: model, hash: hasher.Sum(), store: store}}, nil
}

func readModel(file *modelfile.Reader, size int64) (*format.Model, error) {
	const shown = 24
	start, err := file.Peek(shown)
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read the model")
	}
	model, err := format.Read(file, size)
	if fault.CodeOf(err, fault.NotModel) != fault.NotModel {
		return nil, err
	}
	return model, fault.Wrap(err, fault.NotModel, "the file is not an ONNX model, or is truncated; it has %d bytes and starts with %q", size, start[:min(len(start), shown)])
}

// Hash returns the SHA-256 of the file and its external data.
func (f *onnxFile) Hash() [32]byte { return f.hash }

// Store returns the large tensors.
func (f *onnxFile) Store() *modelfile.Store { return f.store }

// Inputs returns the model's inputs.
func (f *onnxFile) Inputs() []Port { return declared(f.model.Graph.Inputs) }

// TakesMissing reports whether the model takes NaN in an input for a missing value.
func (f *onnxFile) TakesMissing(input string) bool { return f.missing[input] }

// Outputs returns the model's outputs.
func (f *onnxFile) Outputs() []Port {
	ports := declared(f.model.Graph.Outputs)
	for i, port := range ports {
		ports[i].Classes = f.classes[port.Name]
	}
	return ports
}

func declared(values []*format.Value) []Port {
	all := make([]Port, len(values))
	for i, v := range values {
		all[i] = (Port{Name: v.Name, Type: portType(v.Type), AxisNames: slices.Clone(v.Names)})
		if v.HasShape {
			all[i].Shape = []pulse.Dim{}
		}
		for _, size := range v.Sizes {
			if size < 1 {
				size = pulse.Unknown
			}
			all[i].Shape = append(all[i].Shape, pulse.Size(int(min(size, limit.Elements+1))))
		}
	}
	return all
}

// eachNode visits the nodes of a graph and of its subgraphs.
func eachNode(g *format.Graph, visit func(n *format.Node)) {
	for _, n := range g.Nodes {
		visit(n)
		for _, name := range subgraphNames {
			if a := n.Attributes[name]; a != nil && a.Graph != nil {
				eachNode(a.Graph, visit)
			}
		}
	}
}

// Distances returns the values that are computed from an input, with the fewest nodes that lead to each.
func (f *onnxFile) Distances(input string) map[string]int {
	reached := map[string]int{input: 0}
	for _, n := range f.model.Graph.Nodes {
		var read []int
		eachNode(&format.Graph{Nodes: []*format.Node{n}}, func(inner *format.Node) {
			for _, name := range inner.Inputs {
				if distance, found := reached[name]; found {
					read = append(read, distance)
				}
			}
		})
		for _, name := range n.Outputs {
			if read != nil && name != "" {
				reached[name] = slices.Min(read) + 1
			}
		}
	}
	return reached
}
