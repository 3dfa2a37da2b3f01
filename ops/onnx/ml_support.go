package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/estimator"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A machine is a support vector machine. Each of its scores is an offset plus a weighted sum of a
// kernel between the features and each vector.
type machine struct {
	vectors, weights [][]float32 // for each vector: its features, and its weight in each score
	offsets          []float32
}

// machine reads so many support vectors, with weights of zero.
func (n *node) machine(count, scores int) machine {
	_, features := n.rows()
	values := n.attribute("support_vectors").Floats
	if count < 1 || int64(len(values)) != int64(count)*int64(features) {
		n.fail(fault.BadShape, "its %d support vectors have %d values, and its rows %d features", count, len(values), features)
	}
	offsets := n.floats("rho", scores)
	if int64(count)*int64(scores) > limit.RowElements {
		n.fail(fault.ModelTooLarge, "its %d support vectors and %d scores are past the limit of %d weights", count, scores, limit.RowElements)
	}
	return machine{slices.Collect(slices.Chunk(values, features)), slices.Collect(slices.Chunk(make([]float32, count*scores), scores)), offsets}
}

func importSVMRegressor(n *node) *pulse.Wire {
	var score *pulse.Wire
	if count := n.int("n_supports", 0); count == 0 {
		score = n.plus(n.linearScores(1), n.floats("rho", 1))
	} else {
		m := n.machine(count, 1)
		for i, weight := range n.floats("coefficients", count) {
			m.weights[i][0] = weight
		}
		score = n.supportScores(m)
	}
	if n.flag("one_class") {
		return n.add(tensor.Where(), n.by("Greater", score, 0), n.g.Scalar(1), n.g.Scalar(-1))
	}
	return n.transformed(score)
}

func importSVMClassifier(n *node) []*pulse.Wire {
	labels := n.labels()
	classes := len(labels)
	pairs := n.supportScores(n.pairwiseMachine(classes))
	var label *pulse.Wire
	if classes == 2 {
		label = n.either(pairs, 0, labels[0], labels[1])
	} else {
		label = n.add(estimator.Winner(labels), n.add(estimator.Duels(classes), pairs))
	}
	switch count := n.lastSize(pairs); {
	case n.attribute("prob_a").Floats != nil:
		odds := n.plus(n.apply("Mul", pairs, n.vector(n.floats("prob_a", count)...)), n.floats("prob_b", count))
		return []*pulse.Wire{label, n.transformed(n.add(estimator.Couple(classes), n.apply("Sigmoid", n.apply("Neg", odds))))}
	case classes == 2:
		return []*pulse.Wire{label, n.bothScores(pairs, n.postTransform() != "NONE")}
	}
	return []*pulse.Wire{label, n.transformed(pairs)}
}

// pairwiseMachine reads a machine with a score for each pair of classes. A vector has a coefficient
// against each class but its own.
func (n *node) pairwiseMachine(classes int) machine {
	const maxClasses = 1000
	counts := n.ints("vectors_per_class")
	if len(counts) != classes || classes < 2 || classes > maxClasses {
		n.fail(fault.Unsupported, "it lists support vectors for %d of %d classes, and must for each of 2 to %d", len(counts), classes, maxClasses)
	}
	starts := make([]int, classes+1)
	for class, count := range counts {
		starts[class+1] = starts[class] + count
		if count < 0 || count > len(n.attribute("support_vectors").Floats)-starts[class] {
			n.fail(fault.Malformed, "it counts %d support vectors for a class", count)
		}
	}
	total := starts[classes]
	m, coefficients := n.machine(total, classes*(classes-1)/2), n.floats("coefficients", (classes-1)*total)
	pair := 0
	for i := range classes {
		for j := i + 1; j < classes; j, pair = j+1, pair+1 {
			for v := starts[i]; v < starts[i+1]; v++ {
				m.weights[v][pair] = coefficients[(j-1)*total+v]
			}
			for v := starts[j]; v < starts[j+1]; v++ {
				m.weights[v][pair] = coefficients[i*total+v]
			}
		}
	}
	return m
}

func (n *node) supportScores(m machine) *pulse.Wire {
	x, _ := n.rows()
	parameters := append(slices.Clone(n.floats("kernel_params", 0, 3)), 0, 0, 0)
	gamma, shift, degree := parameters[0], parameters[1], parameters[2]
	m = m.interleaved()
	var kernels *pulse.Wire
	switch kind := n.text("kernel_type", "LINEAR"); kind {
	case "LINEAR":
		if int64(len(m.vectors[0]))*int64(len(m.offsets)) > limit.RowElements {
			n.fail(fault.ModelTooLarge, "its features and scores are past the limit of %d weights", limit.RowElements)
		}
		return n.plus(n.add(tensor.MatMul(), x, n.g.Const(m.hyperplanes())), m.offsets)
	case "POLY":
		kernels = n.by("Pow", n.activate("Affine", n.dotProducts(x, m.vectors), gamma, shift), degree)
	case "SIGMOID":
		kernels = n.apply("Tanh", n.activate("Affine", n.dotProducts(x, m.vectors), gamma, shift))
	case "RBF":
		centre, centred := m.centred()
		if !centred.suitsProducts(gamma) {
			return n.add(estimator.RadialSums(gamma, matrixOf(m.vectors), matrixOf(m.weights), m.offsets), x)
		}
		kernels = n.radialKernels(n.apply("Sub", x, n.vector(centre...)), centred.vectors, gamma)
	default:
		n.fail(fault.Malformed, "there is no kernel_type %q", kind)
	}
	return n.plus(n.add(tensor.MatMul(), kernels, n.g.Const(matrixOf(m.weights))), m.offsets)
}

func matrixOf(rows [][]float32) *pulse.Tensor {
	return pulse.Floats(slices.Concat(rows...), len(rows), len(rows[0]))
}

func (n *node) dotProducts(x *pulse.Wire, vectors [][]float32) *pulse.Wire {
	return n.add(tensor.MatMul(), x, n.transpose(n.g.Const(matrixOf(vectors)), 1, 0))
}

// radialKernels computes −gamma × |x − v|² as one product of [x, |x|²], and then its exponential.
func (n *node) radialKernels(x *pulse.Wire, vectors [][]float32, gamma float32) *pulse.Wire {
	extended, offsets := make([][]float32, len(vectors)), make([]float32, len(vectors))
	for i, vector := range vectors {
		for _, value := range vector {
			extended[i] = append(extended[i], 2*gamma*value)
		}
		extended[i], offsets[i] = append(extended[i], -gamma), float32(-float64(gamma)*dot(vector, vector))
	}
	x = n.add(tensor.Concat(1), x, n.add(tensor.Reduce("Sum", 1), n.apply("Mul", x, x)))
	return n.apply("Exp", n.plus(n.dotProducts(x, extended), offsets))
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// interleaved mixes the vectors. A file lists them class by class, so that a running sum would grow
// large, and lose digits, before the other class's weights brought it back.
func (m machine) interleaved() machine {
	const goldenTurn = 0x9e3779b9
	order := upTo(len(m.vectors))
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(uint32(a)*goldenTurn, uint32(b)*goldenTurn) })
	mixed := machine{offsets: m.offsets}
	for _, i := range order {
		mixed.vectors, mixed.weights = append(mixed.vectors, m.vectors[i]), append(mixed.weights, m.weights[i])
	}
	return mixed
}

// hyperplanes sums the vectors of a linear kernel into one for each score.
func (m machine) hyperplanes() *pulse.Tensor {
	planes := pulse.NewTensor(pulse.Float32, len(m.vectors[0]), len(m.offsets))
	sums := make([]float64, planes.Len())
	for i, vector := range m.vectors {
		for score, weight := range m.weights[i] {
			for feature := 0; weight != 0 && feature < len(vector); feature++ {
				sums[feature*len(m.offsets)+score] += float64(weight) * float64(vector[feature])
			}
		}
	}
	for i, sum := range sums {
		planes.Floats[i] = float32(sum)
	}
	return planes
}

// centred returns the mean of the vectors, and the machine with that taken from each.
func (m machine) centred() ([]float32, machine) {
	centre := make([]float32, len(m.vectors[0]))
	for _, vector := range m.vectors {
		for i, value := range vector {
			centre[i] += value / float32(len(m.vectors))
		}
	}
	m.vectors = slices.Clone(m.vectors)
	for v := range m.vectors {
		m.vectors[v] = slices.Clone(m.vectors[v])
		for i := range centre {
			m.vectors[v][i] -= centre[i]
		}
	}
	return centre, m
}

// suitsProducts estimates the rounding of radialKernels and of the sum after it, with some of the
// centred vectors as features. That is too much if the weights are large, or the kernel narrow
// beside the spread of the vectors, as with features that were never scaled.
func (m machine) suitsProducts(gamma float32) bool {
	const samples, rounding, allowed = 32, 0x1p-24, 2e-5
	ofSum := 1 + math.Sqrt(float64(len(m.vectors)))/4
	for _, x := range m.vectors[:min(samples, len(m.vectors))] {
		variances, own := make([]float64, len(m.offsets)), dot(x, x)
		for i, vector := range m.vectors {
			squares := own + dot(vector, vector)
			kernel := math.Exp(-float64(gamma) * (squares - 2*dot(x, vector)))
			spread := rounding * kernel * (ofSum + 2*float64(gamma)*squares)
			for score, weight := range m.weights[i] {
				variances[score] += float64(weight) * float64(weight) * spread * spread
			}
		}
		if !(slices.Max(variances) <= allowed*allowed) {
			return false
		}
	}
	return true
}
