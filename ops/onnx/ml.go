package onnx

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/estimator"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The files ml*.go import the operators of classical machine learning. This one has those that prepare features.

const mlDomain = "ai.onnx.ml"

func mlOperators() map[string]operator {
	return inDomain(mlDomain, map[string]operator{
		"Scaler": single(importScaler), "Normalizer": single(importNormalizer), "Imputer": single(importImputer),
		"Binarizer": single(importBinarizer), "OneHotEncoder": single(importOneHotEncoder), "LabelEncoder": single(importLabelEncoder),
		"ArrayFeatureExtractor": single(importFeatureExtractor), "FeatureVectorizer": single(importFeatureVectorizer),
		"LinearClassifier": importLinearClassifier, "LinearRegressor": single(importLinearRegressor),
		"SVMClassifier": importSVMClassifier, "SVMRegressor": single(importSVMRegressor),
		"TreeEnsembleClassifier": importTreeClassifier, "TreeEnsembleRegressor": single(importTreeRegressor),
		"TreeEnsemble": single(importTreeEnsemble), "ZipMap": single(importZipMap),
	})
}

func inDomain(domain string, operators map[string]operator) map[string]operator {
	named := map[string]operator{}
	for name, op := range maps.All(operators) {
		named[domain+"::"+name] = op
	}
	return named
}

// rows returns the first input as a float32 matrix with a row of features for each sample, and their number.
func (n *node) rows() (x *pulse.Wire, features int) {
	x = n.cast(n.in(0), pulse.Float32)
	if len(x.Shape) == 1 {
		x = n.reshape(x, one, x.Shape[0])
	}
	if len(x.Shape) == 2 {
		features, _ = x.Shape[1].Int()
	}
	if features < 1 {
		n.fail(fault.BadShape, "it takes rows of a fixed number of features, with time on the first axis, and has %v", n.in(0).Fact)
	}
	return x, features
}

// floats returns an attribute that must have one of these numbers of values.
func (n *node) floats(name string, counts ...int) []float32 {
	values := n.attribute(name).Floats
	if !slices.Contains(counts, len(values)) {
		n.fail(fault.BadShape, "its %s has %d values, and should have %d", name, len(values), slices.Max(counts))
	}
	return values
}

func (n *node) vector(values ...float32) *pulse.Wire {
	return n.g.Const(pulse.Floats(values, len(values)))
}

// plus adds a number to each column, unless there are none.
func (n *node) plus(x *pulse.Wire, offsets []float32) *pulse.Wire {
	if len(offsets) == 0 {
		return x
	}
	return n.apply("Add", x, n.vector(offsets...))
}

// failOn ends the import of the node with an error that does not name it yet.
func (n *node) failOn(err error) {
	if err != nil {
		n.fail(fault.CodeOf(err, fault.Malformed), "%s", fault.Text(err))
	}
}

func (n *node) lastSize(x *pulse.Wire) int { return n.fixed(x.Shape[n.axis(-1, len(x.Shape))]) }

func importScaler(n *node) *pulse.Wire {
	x := n.in(0)
	if x.Type != pulse.Float64 {
		x = n.cast(x, pulse.Float32)
	}
	features := n.lastSize(x)
	centred := n.apply("Sub", x, n.vector(n.floats("offset", 1, features)...))
	return n.cast(n.apply("Mul", centred, n.vector(n.floats("scale", 1, features)...)), pulse.Float32)
}

func importNormalizer(n *node) *pulse.Wire {
	norm, known := map[string]estimator.Norm{"MAX": estimator.Largest, "L1": estimator.L1, "L2": estimator.L2}[n.text("norm", "MAX")]
	if !known {
		n.fail(fault.Malformed, "there is no norm %q", n.text("norm", ""))
	}
	return n.add(estimator.Normalize(norm), n.cast(n.in(0), pulse.Float32))
}

func importImputer(n *node) *pulse.Wire {
	x := n.in(0)
	if !isReal(x.Type) {
		fills, replaced := n.attribute("imputed_value_int64s").Ints, first(n.attribute("replaced_value_int64").Ints, 0)
		missing := n.apply("Equal", n.cast(x, pulse.Int64), n.g.Const(pulse.Ints([]int64{replaced})))
		return n.reshape(n.add(tensor.Where(), missing, n.cast(n.g.Const(pulse.Ints(fills, len(fills))), x.Type), x), x.Shape...)
	}
	fills, replaced := n.vector(n.floats("imputed_value_floats", 1, n.lastSize(x))...), n.float("replaced_value_float", 0)
	if replaced != replaced {
		return n.add(tensor.Where(), n.apply("IsNaN", x), fills, x)
	}
	return n.add(tensor.Where(), n.by("Equal", x, replaced), fills, x)
}

func importBinarizer(n *node) *pulse.Wire {
	return n.cast(n.by("Greater", n.real(n.in(0)), n.float("threshold", 0)), n.in(0).Type)
}

func (n *node) lookup(x *pulse.Wire, keys, values, otherwise *pulse.Tensor) *pulse.Wire {
	op, err := estimator.Lookup(keys, values, otherwise)
	n.failOn(err)
	return n.add(op, n.cast(x, keys.Type))
}

func importOneHotEncoder(n *node) *pulse.Wire {
	list := n.attribute("cats_int64s").Ints
	if list == nil {
		n.fail(fault.Unsupported, "its categories must be whole numbers; number them before the model")
	}
	x, categories := n.cast(n.in(0), pulse.Int64), pulse.Ints(list, len(list))
	if n.int("zeros", 1) == 0 {
		x = n.lookup(x, categories, categories, nil) // It fails for any other.
	}
	return n.cast(n.apply("Equal", n.add(tensor.Unsqueeze(-1), x), n.g.Const(categories)), pulse.Float32)
}

// encoderList returns the keys or the values of a LabelEncoder, as float32 or int64. A string stands for its place.
func (n *node) encoderList(side string) *pulse.Tensor {
	floats, ints := n.attribute(side+"_floats").Floats, n.attribute(side+"_int64s").Ints
	switch {
	case floats != nil:
		return pulse.Floats(floats, len(floats))
	case ints != nil:
		return pulse.Ints(ints, len(ints))
	case n.attribute(side+"_tensor").Tensor == nil:
		n.fail(fault.Unsupported, "its %s must be numbers; number the categories before the model", side)
	}
	return n.encoderTensor(side + "_tensor")
}

func (n *node) encoderTensor(name string) *pulse.Tensor {
	w := n.reshape(n.tensor(name), sym.Unknown())
	if isReal(w.Type) {
		return n.cast(w, pulse.Float32).Value
	}
	return n.cast(w, pulse.Int64).Value
}

func importLabelEncoder(n *node) *pulse.Wire {
	keys, values := n.encoderList("keys"), n.encoderList("values")
	otherwise := pulse.Ints([]int64{first(n.attribute("default_int64").Ints, -1)})
	if n.attribute("default_tensor").Tensor != nil {
		otherwise = n.encoderTensor("default_tensor")
	} else if values.Type == pulse.Float32 {
		otherwise = pulse.Floats([]float32{n.float("default_float", float32(math.Copysign(0, -1)))})
	}
	y := n.lookup(n.in(0), keys, values, otherwise)
	if n.attribute("values_tensor").Tensor != nil {
		return n.cast(y, n.tensor("values_tensor").Type)
	}
	return y
}

func importFeatureExtractor(n *node) *pulse.Wire {
	x, places := n.in(0), n.in(1)
	if len(x.Shape) == 1 {
		return n.reshape(n.add(tensor.Gather(0), x, places), one, volume(places.Shape))
	}
	return n.add(tensor.Gather(-1), x, n.reshape(places, volume(places.Shape)))
}

func importFeatureVectorizer(n *node) *pulse.Wire {
	parts := n.all()
	for i, width := range listing(n, n.ints("inputdimensions"), len(parts)) {
		x := n.cast(parts[i], pulse.Float32)
		if len(x.Shape) < 2 {
			x = n.reshape(x, one, volume(x.Shape))
		}
		x = n.reshape(x, x.Shape[0], volume(x.Shape[1:]))
		parts[i] = x
		if n.lastSize(x) != width {
			parts[i] = n.add(tensor.Pad(1, zero, sym.Const(width-n.lastSize(x)), tensor.PadConstant), x)
		}
	}
	return n.add(tensor.Concat(1), parts...)
}

// importZipMap leaves the scores as they are: the map from class to score is an array, in the order of the classes.
func importZipMap(n *node) *pulse.Wire {
	x, width := n.rows()
	if classes := len(n.labels()); width != classes {
		n.fail(fault.BadShape, "it has %d scores for %d classes", width, classes)
	}
	return x
}

// mayBeMissing marks the tensors that only imputers read, or trees that have a way for a missing value,
// directly or through nodes that only move them.
func mayBeMissing(g *format.Graph) map[string]bool {
	handled := map[string]bool{}
	for _, out := range g.Outputs {
		handled[out.Name] = false
	}
	for _, proto := range slices.Backward(g.Nodes) {
		n := &node{Node: proto}
		replaced := n.float("replaced_value_float", 0)
		handles := replaced != replaced || slices.Contains(n.attribute("nodes_missing_value_tracks_true").Ints, 1)
		if kind := qualified(proto); slices.Contains(keepLabels, kind) || slices.Contains(pickLabels, kind) || kind == "Concat" {
			handles = handled[first(n.Outputs, "")]
		}
		for _, name := range readsOf(proto) {
			others, read := handled[name]
			handled[name] = handles && (others || !read)
		}
	}
	maps.DeleteFunc(handled, func(_ string, handles bool) bool { return !handles })
	return handled
}
