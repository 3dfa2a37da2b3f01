package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

const newestOpset = 29

// An operator wires the ops for one ONNX node, and returns its outputs.
type operator func(n *node) []*pulse.Wire

func single(f func(n *node) *pulse.Wire) operator {
	return func(n *node) []*pulse.Wire { return []*pulse.Wire{f(n)} }
}

// direct is an operator whose inputs all go to one op.
func direct(op func(n *node) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire { return n.add(op(n), n.all()...) })
}

var builtInOperators = builtIn()

var registry = struct {
	sync.RWMutex
	operators map[string]operator
	custom    map[string]bool
}{operators: maps.Clone(builtInOperators), custom: map[string]bool{}}

func builtIn() map[string]operator {
	all := map[string]operator{
		"Shape": nil, "Size": nil, "If": nil, "Loop": nil, "Scan": nil, // These never reach the graph.
		"SequenceConstruct": nil, "SplitToSequence": nil, "SequenceAt": nil, "ConcatFromSequence": nil,
		"SequenceEmpty": nil, "SequenceInsert": nil, "SequenceErase": nil, "SequenceLength": nil,
		"ReverseSequence": single(importReverseSequence), "MelWeightMatrix": single(importMelWeightMatrix),

		"Cast": single(importCast), "CastLike": single(func(n *node) *pulse.Wire { return n.cast(n.in(0), n.in(1).Type) }),
		"Constant": single(importConstant), "ConstantOfShape": single(importConstantOfShape), "Range": single(importRange),
		"Identity": single(func(n *node) *pulse.Wire { return n.in(0) }), "Dropout": importDropout,

		"Pow": single(importPow), "Mod": single(importMod), "Clip": single(importClip),
		"Sum": importSum, "Min": variadic("Min"), "Max": variadic("Max"), "Mean": single(importMean),
		"Reciprocal": single(func(n *node) *pulse.Wire { return n.apply("Div", n.g.Scalar(1), n.in(0)) }),
		"Where":      direct(func(*node) pulse.Op { return tensor.Where() }),

		"Reshape": single(importReshape), "Flatten": single(importFlatten), "Squeeze": single(importSqueeze),
		"Unsqueeze": single(importUnsqueeze), "Transpose": single(importTranspose), "Concat": single(importConcat),
		"Slice": single(importSlice), "Split": importSplit, "Pad": single(importPad), "Tile": single(importTile),
		"DepthToSpace": single(importDepthToSpace), "SpaceToDepth": single(importSpaceToDepth), "Trilu": single(importTrilu),
		"Resize": single(importResize), "Upsample": single(importResize),
		"Expand":          single(func(n *node) *pulse.Wire { return n.add(tensor.Expand(n.sizes(1, "")...), n.in(0)) }),
		"Gather":          direct(func(n *node) pulse.Op { return tensor.Gather(n.int("axis", 0)) }),
		"GatherElements":  direct(func(n *node) pulse.Op { return tensor.GatherElements(n.int("axis", 0)) }),
		"GatherND":        direct(func(n *node) pulse.Op { return tensor.GatherND(n.int("batch_dims", 0)) }),
		"ScatterND":       direct(func(n *node) pulse.Op { return tensor.ScatterND(n.combination()) }),
		"ScatterElements": direct(scatterElementsOp), "Scatter": direct(scatterElementsOp),

		"MatMul": direct(func(*node) pulse.Op { return tensor.MatMul() }), "Gemm": single(importGemm), "Einsum": single(importEinsum),
		"Conv": single(importConv), "ConvTranspose": single(importConvTranspose),
		"MaxPool":           direct(func(n *node) pulse.Op { return tensor.MaxPool(n.ints("kernel_shape"), n.window()) }),
		"AveragePool":       direct(averagePoolOp),
		"GlobalAveragePool": globalPool("Mean"), "GlobalMaxPool": globalPool("Max"),
		"DFT": single(importDFT), "STFT": single(importSTFT), "RNN": importRecurrent, "GRU": importRecurrent, "LSTM": importRecurrent,

		"ArgMax": arg(tensor.ArgMax), "ArgMin": arg(tensor.ArgMin), "CumSum": single(importCumSum),
		"Softmax": single(importSoftmax), "LogSoftmax": single(importSoftmax),
		"BatchNormalization": single(importBatchNorm), "InstanceNormalization": single(importGroupNorm),
		"GroupNormalization": single(importGroupNorm), "LayerNormalization": importLayerNorm, "RMSNormalization": single(importRMSNorm),

		"Attention": importAttention, "RotaryEmbedding": single(importRotary),
		"IsInf": single(importIsInf), "Shrink": single(importShrink), "LpNormalization": single(importLpNormalization),
		"TopK": importTopK, "OneHot": single(importOneHot), "EyeLike": single(importEyeLike), "Col2Im": single(importCol2Im),
		"NonZero":    single(importNonZero),
		"HannWindow": cosineWindow(0.5, 0.5, 0), "HammingWindow": importHamming, "BlackmanWindow": cosineWindow(0.42, 0.5, 0.08),
	}
	for _, name := range strings.Fields(`Abs Add And Ceil Cos Div Equal Erf Exp Floor Greater GreaterOrEqual IsNaN Less LessOrEqual
		Log Mul Neg Not Or PRelu Relu Round Sigmoid Sign Sin Softplus Sqrt Sub Tanh Xor Acos Acosh Asin Asinh Atan Atanh Cosh Expm1 Log1p Sinh Tan`) {
		all[name] = direct(func(*node) pulse.Op { return tensor.Elementwise(name) })
	}
	for _, name := range strings.Fields("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Softsign Swish ThresholdedRelu") {
		all[name] = single(importActivation)
	}
	for _, name := range strings.Fields("L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare") {
		all["Reduce"+name] = single(importReduce)
	}
	maps.Copy(all, mlOperators())
	maps.Copy(all, fusedOperators())
	return all
}

func qualified(n *format.Node) string {
	if n.Domain == "" {
		return n.Type
	}
	return n.Domain + "::" + n.Type
}

func operatorFor(n *format.Node) operator {
	registry.RLock()
	defer registry.RUnlock()
	return registry.operators[qualified(n)]
}

// Operators returns the names of the operators that can be imported.
func Operators() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.operators))
}

// Attributes are those of one node, by name. A single value is a list of one.
type Attributes struct {
	Ints    map[string][]int64
	Floats  map[string][]float32
	Strings map[string][]string
}

// Register adds an operator of your own. Its name is "Type", or "domain::Type" outside the default
// domain. All of a node's inputs go to the op that build returns. A name that is taken is an error,
// but yours replaces one that is built in outside the default domain, or for quantised models.
func Register(name string, build func(Attributes) (pulse.Op, error)) error {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.operators[name]; registry.custom[name] || (taken && !strings.Contains(name, "::") && quantisedOnly[name] == nil) {
		return fault.New(fault.Duplicate, "there is already an operator named %q", name)
	}
	registry.custom[name] = true
	registry.operators[name] = func(n *node) []*pulse.Wire {
		attributes := Attributes{map[string][]int64{}, map[string][]float32{}, map[string][]string{}}
		for key, a := range n.Attributes {
			attributes.Ints[key], attributes.Floats[key], attributes.Strings[key] = a.Ints, a.Floats, a.Strings
		}
		op, err := build(attributes)
		if err != nil {
			return []*pulse.Wire{n.g.Fail(fault.Wrap(err, fault.Malformed, "node %q (%s)", nameOf(n.Node), name))}
		}
		return n.g.AddAll(op, n.all()...)
	}
	return nil
}

// checkSupport lists every node that cannot be imported.
func checkSupport(model *format.Model) error {
	if model.Opset < 1 && (len(model.Graph.Nodes) == 0 || slices.ContainsFunc(model.Graph.Nodes, func(n *format.Node) bool { return n.Domain != mlDomain })) {
		return fault.New(fault.NotModel, "the file names no opset, so it is truncated or not an ONNX model")
	} else if model.Opset > newestOpset {
		return fault.New(fault.Unsupported, "the model has opset %d; export it with one from 9 to %d", model.Opset, newestOpset)
	}
	known := Operators()
	var problems []string
	nodes := map[string][]string{}
	eachNode(model.Graph, func(proto *format.Node) {
		problem := obstacle(proto, model.Opset, known)
		if problem == "" {
			return
		}
		if nodes[problem] == nil {
			problems = append(problems, problem)
		}
		nodes[problem] = append(nodes[problem], fmt.Sprintf("%q", nameOf(proto)))
	})
	const maxLines, maxNames = 100, 20
	text := ""
	for _, problem := range problems[:min(len(problems), maxLines)] {
		names := nodes[problem]
		if len(names) > maxNames {
			names = append(names[:maxNames:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
		}
		text += fmt.Sprintf("\n  %s, in %s", problem, strings.Join(names, ", "))
		if !strings.Contains(problem, " ") {
			text += adviceFor(problem, known)
		}
	}
	if problems == nil {
		return nil
	}
	return fault.New(fault.Unsupported, "the model has nodes that are not supported; export it without them, cut them off (see `pulse inspect --tensors`), or register them as custom ops:%s", text)
}

// obstacle returns the operator, or the mode of one, that keeps a node from being imported, or "".
func obstacle(proto *format.Node, opset int64, known []string) string {
	if _, found := slices.BinarySearch(known, qualified(proto)); !found {
		return qualified(proto)
	}
	if mode := (&node{Node: proto, scope: &scope{target: &target{opset: opset}}}).unsupportedMode(); mode != "" {
		return qualified(proto) + " " + mode
	}
	return ""
}

func (n *node) hasOutput(i int) bool {
	return len(n.Outputs) > i && slices.ContainsFunc(n.Outputs[i:], func(name string) bool { return name != "" })
}

func (n *node) unsupportedMode() string {
	switch {
	case n.Domain != "":
	case n.Type == "BatchNormalization" && (n.flag("training_mode") || n.hasOutput(1)):
		return "in training mode"
	case n.Type == "BatchNormalization" && n.int("spatial", 1) == 0:
		return "with spatial=0"
	case n.Type == "Scan" && n.opset < 9:
		return "with the batch axis of opset 8"
	case n.Type == "MaxPool" && n.hasOutput(1):
		return "with indices"
	case n.Type == "Resize" && n.text("mode", "") == "cubic":
		return "in cubic mode"
	case n.Type == "Resize" && n.flag("antialias"):
		return "with antialias"
	case n.Type == "Resize" && n.text("coordinate_transformation_mode", "") == "tf_crop_and_resize":
		return "with cropping (tf_crop_and_resize)"
	case n.text("reduction", "") == "mean":
		return "with the reduction mean"
	case n.opset < 7 && n.flag("broadcast") && n.Attributes["axis"] != nil:
		return "with the broadcasting of opsets before 7"
	}
	return ""
}
