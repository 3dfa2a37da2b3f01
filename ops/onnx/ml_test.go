package onnx_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

const ml = "ai.onnx.ml::"

type reals = []float64

func joined(all ...attrs) attrs {
	sum := attrs{}
	for _, each := range all {
		maps.Copy(sum, each)
	}
	return sum
}

// stump is a tree that gives its first weight if feature 0 is at most 1, or missing, and otherwise its second.
func stump(prefix string, weights ...float64) attrs {
	return attrs{
		"nodes_treeids": []int{4, 4, 4}, "nodes_nodeids": []int{0, 9, 3}, "nodes_featureids": []int{0, 0, 0}, "nodes_values": reals{1, 0, 0},
		"nodes_modes": []string{"BRANCH_LEQ", "LEAF", "LEAF"}, "nodes_truenodeids": []int{9, 0, 0}, "nodes_falsenodeids": []int{3, 0, 0},
		"nodes_missing_value_tracks_true": []int{1, 0, 0},
		prefix + "_treeids":               []int{4, 4}, prefix + "_nodeids": []int{9, 3}, prefix + "_ids": []int{0, 0}, prefix + "_weights": weights,
	}
}

func logistic(x float64) float32 { return float32(1 / (1 + math.Exp(-x))) }

var (
	featureRows = is(floats{1, -2, 3, 0}, 2, 2)
	twoClasses  = attrs{"classlabels_int64s": []int{5, 7}}
	// twoVectors are (1, 0) with a weight of 1, and (0, 1) with one of −1.
	twoVectors = attrs{"support_vectors": reals{1, 0, 0, 1}, "coefficients": reals{1, -1}, "rho": reals{-0.5}, "kernel_params": reals{0.5, 1, 2}}
	radial     = func(a, b float64) float32 { return float32(math.Exp(-a/2) - math.Exp(-b/2) - 0.5) }
)

var estimatorExamples = map[string]struct {
	kind       string
	attributes attrs
	labels     ints
	want       floats
}{
	"scaler":     {"Scaler", attrs{"offset": reals{1, 2}, "scale": reals{2, 3}}, nil, floats{0, -12, 4, -6}},
	"normaliser": {"Normalizer", attrs{"norm": "L1"}, nil, floats{1. / 3, -2. / 3, 1, 0}},
	"by maximum": {"Normalizer", attrs{"norm": "MAX"}, nil, floats{1, -2, 1, 0}},
	"imputer":    {"Imputer", attrs{"imputed_value_floats": reals{7, 8}, "replaced_value_float": 0.0}, nil, floats{1, -2, 3, 8}},
	"binarizer":  {"Binarizer", attrs{"threshold": 1.0}, nil, floats{0, 0, 1, 0}},
	"one hot":    {"OneHotEncoder", attrs{"cats_int64s": []int{3, 1}}, nil, floats{0, 1, 0, 0, 1, 0, 0, 0}},
	"encoder":    {"LabelEncoder", attrs{"keys_floats": reals{3, 0}, "values_floats": reals{5, 6}, "default_float": 9.0}, nil, floats{9, 9, 5, 6}},
	"regressor":  {"LinearRegressor", attrs{"coefficients": reals{1, 2, 3, 4}, "intercepts": reals{1, 0}, "targets": 2}, nil, floats{-2, -5, 4, 9}},
	"classifier": {"LinearClassifier", attrs{"coefficients": reals{0, -1, 0, 1, 1, 0}, "intercepts": reals{0, 0, 0}, "classlabels_ints": []int{5, 7, 9}},
		ints{5, 9}, floats{2, -2, 1, 0, 0, 3}},
	"one line": {"LinearClassifier", attrs{"coefficients": reals{1, 1}, "intercepts": reals{0}, "classlabels_ints": []int{5, 7}, "post_transform": "LOGISTIC"},
		ints{5, 7}, floats{logistic(1), logistic(-1), logistic(-3), logistic(3)}},

	"linear kernel":     {"SVMRegressor", joined(twoVectors, attrs{"n_supports": 2}), nil, floats{2.5, 2.5}},
	"polynomial kernel": {"SVMRegressor", joined(twoVectors, attrs{"n_supports": 2, "kernel_type": "POLY"}), nil, floats{1.75, 4.75}},
	"sigmoid kernel": {"SVMRegressor", joined(twoVectors, attrs{"n_supports": 2, "kernel_type": "SIGMOID"}), nil,
		floats{float32(math.Tanh(1.5) - 0.5), float32(math.Tanh(2.5) - math.Tanh(1) - 0.5)}},
	"radial kernel": {"SVMRegressor", joined(twoVectors, attrs{"n_supports": 2, "kernel_type": "RBF"}), nil, floats{radial(4, 10), radial(4, 10)}},
	"radial kernel with a far vector": {"SVMRegressor", joined(twoVectors, attrs{"n_supports": 2, "kernel_type": "RBF", "support_vectors": reals{1.1, -2, 9000, 7000}}),
		nil, floats{radial(0.01, 1e8), radial(1.9*1.9+4, 1e8)}},
	"two classes by their vectors": {"SVMClassifier", joined(twoVectors, attrs{"vectors_per_class": []int{1, 1}, "classlabels_ints": []int{5, 7}}),
		ints{5, 5}, floats{-2.5, 2.5, -2.5, 2.5}},
	"three classes by their vectors": {"SVMClassifier", attrs{
		"support_vectors": reals{1, 0, 0, 1, 1, 1}, "coefficients": reals{1, 2, 3, 4, 5, 6}, "rho": reals{0, 0, 0},
		"vectors_per_class": []int{1, 1, 1}, "classlabels_ints": []int{5, 7, 9},
	}, ints{5, 5}, floats{-3, 1, -16, 3, 21, 18}},
	// Pairs at these odds agree with the shares 1/3, 1/3, 1/3.
	"probabilities": {"SVMClassifier", attrs{
		"support_vectors": reals{1, 0, 0, 1, 1, 1}, "coefficients": make(reals, 6), "rho": reals{-1, -1, 1}, "prob_a": reals{2, 2, -2}, "prob_b": reals{2, 2, 2},
		"vectors_per_class": []int{1, 1, 1}, "classlabels_ints": []int{5, 7, 9},
	}, ints{7, 7}, slices.Repeat(floats{1. / 3}, 6)},

	"tree":              {"TreeEnsembleRegressor", joined(stump("target", 2, 5), attrs{"base_values": reals{1}}), nil, floats{3, 6}},
	"tree of shares":    {"TreeEnsembleClassifier", joined(stump("class", 0.5, 0.75), twoClasses), ints{5, 7}, floats{0.5, 0.5, 0.25, 0.75}},
	"tree of margins":   {"TreeEnsembleClassifier", joined(stump("class", -1, 0.25), twoClasses), ints{5, 7}, floats{1, -1, -0.25, 0.25}},
	"tree of 3 classes": {"TreeEnsembleClassifier", joined(stump("class", 1, 1), attrs{"class_ids": []int{2, 1}, "classlabels_int64s": []int{5, 7, 9}}), ints{9, 7}, floats{0, 0, 1, 0, 1, 0}},
	"boosted tree": {"TreeEnsembleClassifier", joined(stump("class", -1, 0.25), twoClasses, attrs{"base_values": reals{-0.5}, "post_transform": "LOGISTIC"}),
		ints{5, 5}, floats{logistic(1.5), logistic(-1.5), logistic(0.25), logistic(-0.25)}},
	"tree with a set": {"TreeEnsemble", attrs{
		"n_targets": 1, "tree_roots": []int{0}, "nodes_modes": pulse.Ints(ints{6}, 1), "nodes_splits": is(floats{0}, 1), "nodes_featureids": []int{0},
		"membership_values": is(floats{8, 3, float32(math.NaN())}), "nodes_truenodeids": []int{0}, "nodes_trueleafs": []int{1},
		"nodes_falsenodeids": []int{1}, "nodes_falseleafs": []int{1}, "leaf_targetids": []int{0, 0}, "leaf_weights": is(floats{4, 6}),
	}, nil, floats{6, 4}},
}

// estimator returns a model from rows of two features to y, after the label if the node gives one.
func estimator(kind string, attributes attrs) model {
	m := newModel(18)
	x := m.Input("x", "N", 2)
	if !strings.HasSuffix(kind, "Classifier") {
		m.Output("y", m.op(ml+kind, x, attributes))
		return m
	}
	results := m.several(ml+kind, 2, x, attributes)
	m.TypedOutput("label", results[0], pulse.Int64)
	m.Output("y", results[1])
	return m
}

func TestEstimators(t *testing.T) {
	for name, c := range estimatorExamples {
		t.Run(name, func(t *testing.T) {
			f, inputs := estimator(c.kind, c.attributes).file(t), streamtest.Tensors{"x": featureRows}
			got, err := f.Eval(inputs)
			require.NoError(t, err)
			require.InDeltaSlice(t, c.want, got["y"].Floats, 1e-5)
			if c.labels != nil {
				require.Equal(t, c.labels, got["label"].Ints)
			}
			model, err := compile(f, onnx.Options{})
			require.NoError(t, err)
			requireStreams(t, model, inputs, got, "streamed")
			stream := model.Open(func(pulse.Output) {})
			require.Zero(t, testing.AllocsPerRun(2, func() { _ = stream.Write(featureRows.Floats) }))
		})
	}
}

func TestProbabilitiesOfPairsAreCoupled(t *testing.T) {
	shares := reals{0.6, 0.3, 0.1}
	odds := func(i, j int) float64 { return math.Log(shares[j] / shares[i]) }
	f := estimator("SVMClassifier", joined(estimatorExamples["probabilities"].attributes,
		attrs{"prob_a": make(reals, 3), "prob_b": reals{odds(0, 1), odds(0, 2), odds(1, 2)}})).file(t)
	got, err := f.Eval(streamtest.Tensors{"x": featureRows})
	require.NoError(t, err)
	require.InDeltaSlice(t, shares, got["y"].Floats[:3], 0.005, "the search stops early")
}

func damaged(r *rand.Rand, value any) any {
	wild := []int{-1, 0, 1, 2, 3, 9, 1000, math.MaxInt32, math.MinInt32}[r.IntN(9)]
	switch v := value.(type) {
	case int:
		return wild
	case string:
		return "OTHER"
	case []int:
		return damagedList(r, v, wild)
	case reals:
		return damagedList(r, v, reals{math.NaN(), math.Inf(1), -1e30, 0}[r.IntN(4)])
	case []string:
		return damagedList(r, v, []string{"LEAF", "BRANCH_EQ", ""}[r.IntN(3)])
	}
	return is(floats{float32(wild)}, 1)
}

func damagedList[T any](r *rand.Rand, list []T, wild T) []T {
	list = append(slices.Clone(list), wild)
	list[r.IntN(len(list))] = wild
	return list[:max(len(list)-[]int{0, 1, 1, 1, 2, 99}[r.IntN(6)], 0)]
}

func TestDamagedEstimatorsGetACodedRefusalOrRun(t *testing.T) {
	r, refused := rand.New(rand.NewPCG(1, 2)), 0
	for _, name := range slices.Sorted(maps.Keys(estimatorExamples)) {
		c := estimatorExamples[name]
		for _, key := range slices.Repeat(slices.Sorted(maps.Keys(c.attributes)), 6) {
			attributes := joined(c.attributes, attrs{key: damaged(r, c.attributes[key])})
			model, err := compile(estimator(c.kind, attributes).file(t), onnx.Options{})
			if err == nil {
				_, err = streamtest.Run(model, streamtest.Tensors{"x": featureRows}, 1)
			}
			if err != nil {
				refused++
				require.NotEqual(t, fault.Internal, fault.CodeOf(err, fault.Internal), "%s with %s %v: %v", name, key, attributes[key], err)
			}
		}
	}
	require.Greater(t, refused, 300)
}

func TestAnUnknownCategoryFailsIfTheModelSaysSo(t *testing.T) {
	_, err := estimator("OneHotEncoder", attrs{"cats_int64s": []int{0, 1, 3}, "zeros": 0}).file(t).Eval(streamtest.Tensors{"x": featureRows})
	require.ErrorContains(t, err, "-2 is none of the model's categories")
}

func TestValuesOfSingleLeavesAreSummedAsOneForest(t *testing.T) {
	m := newModel(18)
	x := m.Input("x", "N", 2)
	depth := func(columns ints, weights ...float64) string {
		leaf := m.op(ml+"TreeEnsembleRegressor", m.op("Gather", x, columns, attrs{"axis": 1}), stump("target", weights...))
		size := m.op(ml+"LabelEncoder", m.op("Cast", leaf, attrs{"to": 7}), attrs{"keys_int64s": []int{1, 2}, "values_floats": reals{10, 20}})
		return m.op("Add", m.op("Mul", m.op("Reshape", size, ints{-1, 1}), 2.0), leaf)
	}
	m.Output("y", m.op("Sum", depth(ints{0, 1}, 1, 2), depth(ints{1, 0}, 2, 1)))
	m.Output("mixed", m.op("Sum", m.op("Add", depth(ints{0, 1}, 1, 2), depth(ints{1, 0}, 2, 1)), depth(ints{0}, 1, 2)))
	g, err := m.file(t).Graph(onnx.Options{})
	require.NoError(t, err)
	forest := g.Outputs()[0].Wire.Node
	require.Equal(t, "Forest", forest.Op.Name())
	require.Equal(t, g.Sources(), forest.Inputs)
	got, err := g.Eval(streamtest.Tensors{"x": is(floats{1, -2, 3, 0, 0, 5}, 3, 2)})
	require.NoError(t, err)
	require.Equal(t, floats{63, 84, 42}, got["y"].Floats)
	require.Equal(t, floats{84, 126, 63}, got["mixed"].Floats)
}

func TestClassesReachTheOutputs(t *testing.T) {
	names := attrs{"classlabels_strings": []string{"bad", "good"}}
	classifier := func(kind string, attributes attrs, then func(m model, label string) string) model {
		m := newModel(18)
		results := m.several(ml+kind, 2, m.Input("x", 1, 2), joined(attributes, names))
		m.TypedOutput("label", then(m, results[0]), 0)
		m.TypedOutput("scores", m.op(ml+"ZipMap", results[1], names), 0)
		return m
	}
	asText := func(m model, label string) string { return m.op("Cast", label, attrs{"to": 8}) }
	f := classifier("TreeEnsembleClassifier", stump("class", 0, 1), asText).file(t)
	require.Equal(t, &importer.Classes{Names: []string{"bad", "good"}, Labels: ints{0, 1}}, f.Outputs()[0].Classes)
	require.Equal(t, &importer.Classes{Names: []string{"bad", "good"}}, f.Outputs()[1].Classes)
	require.True(t, importer.TakesMissing(f, f.Inputs()[0].Name))
	model, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"x": is(floats{float32(math.NaN()), 0, 3, 0}, 2, 2)},
		streamtest.Tensors{"label": pulse.Ints(ints{0, 1}), "scores": is(floats{1, 0, 0, 1}, 2, 2)}, "")

	f = classifier("SVMClassifier", joined(twoVectors, attrs{"vectors_per_class": []int{1, 1}}), asText).file(t)
	require.Equal(t, []string{"good", "bad"}, f.Outputs()[1].Classes.Names, "the winner's score lies in the loser's place")
	require.False(t, importer.TakesMissing(f, f.Inputs()[0].Name))

	_, err = onnx.Parse(classifier("TreeEnsembleClassifier", stump("class", 0, 1), call("Cast", attrs{"to": 7})).Bytes())
	require.ErrorIs(t, err, fault.Unsupported)
	require.ErrorContains(t, err, "computes with the strings")
}
