// Package schema reads the parts of a TFLite file that the importer uses. Every index in a Model has been checked.
package schema

// Identifier is what bytes 4 to 7 of a TFLite file hold.
const Identifier = "TFL3"

// Absent stands for an optional input that is left out.
const Absent = -1

// Model is a whole file. Its first subgraph is the one that is called.
type Model struct {
	Subgraphs []*Subgraph
	// Buffers lists those that are not empty, each once. Together they are no larger than the file.
	Buffers []*Buffer
	// The aliases are the names that a signature gives to tensors of the first subgraph.
	InputAliases, OutputAliases map[int]string
}

// Subgraph is a list of operators, in the order in which they run. They name tensors by their places in Tensors.
type Subgraph struct {
	Tensors         []*Tensor
	Inputs, Outputs []int
	Operators       []*Operator
}

// Tensor is a constant, a variable, or the declaration of a value that is computed.
type Tensor struct {
	Name string
	Type Type
	// Shape is −1 where the size is open.
	Shape []int
	// Buffer is nil unless the tensor is a constant. Tensors may share one.
	Buffer *Buffer
	// Variable marks the state of a recurrent operator, which that changes in place.
	Variable bool
	// Scales and Zeros have one value, or one for each place along Axis. Without them a tensor is not quantised.
	Scales []float32
	Zeros  []int64
	Axis   int
	// Sparsity is nil if the buffer holds every element.
	Sparsity *Sparsity
	// Obstacle says why the tensor's values cannot be read, or is "".
	Obstacle string
}

// Buffer holds the little-endian elements of a constant, and where they lie in the file.
type Buffer struct {
	Data   []byte
	Offset int64
}

// Sparsity says which elements a buffer holds. Some axes are cut into blocks, and the axes within a
// block are numbered after the tensor's own. Levels lists all of them, outermost first.
type Sparsity struct {
	Levels []Level
	// Blocked lists the axes that are cut.
	Blocked []int
}

// Level is one axis of a sparse tensor. It has all Size places, unless it has Segments: then the places
// under the i-th entry of the level before are Indices[Segments[i]:Segments[i+1]].
type Level struct {
	Axis, Size        int
	Segments, Indices []int
}

// Operator is one node.
type Operator struct {
	// Name is LiteRT's own, such as CONV_2D, or that of a custom operator.
	Name   string
	Custom bool
	// Place is the operator's number in its subgraph.
	Place                          int
	Inputs, Outputs, Intermediates []int
	Options                        Options
}

// Options are those of one operator, by the names in LiteRT's schema. One that is left out is zero.
type Options struct {
	Numbers map[string]float64
	Lists   map[string][]int
	Texts   map[string]string
}
