package main

// element mirrors the kernels package's Element.
type element int

const (
	int8s element = iota
	uint8s
	int16s
	uint16s
	int32s
	float32s
)

func (e element) String() string {
	return [...]string{"Int8", "Uint8", "Int16", "Uint16", "Int32", "Float32"}[e]
}

// shift is the logarithm of the element's size.
func (e element) shift() int { return int(e / 2) }

// method mirrors the kernels package's: it says what inputs a byte weight is multiplied by.
type method int

const (
	methodBytes method = iota
	methodWords
	methodFloats
)

func (m method) String() string   { return [...]string{"Bytes", "Words", "Floats"}[m] }
func (m method) constant() string { return "method" + m.String() }

// group is how many inputs share a lane, and so how many bytes of weights a lane takes.
func (m method) group() int { return 4 >> m }

// highPart says which part of the 64-bit product p = a*m MulHigh returns.
type highPart int

const (
	highTruncated highPart = iota // p >> 32
	highNudged                    // (p + 2^30) >> 32
	highSigned                    // the same, but (p - 2^30) >> 32 where a is negative
	highDoubled                   // (p + 2^30) >> 31, where 2*a fits 32 bits
)

// integerMachine is what the integer kernels ask of an instruction set. Lanes have 32 bits.
type integerMachine interface {
	// LoadUnsigned and StoreLow move one or two bytes.
	LoadUnsigned(from Addr, bytes int) Int
	StoreLow(to Addr, value Int, bytes int)
	Xor(dst, with Int)
	SetAddress(dst Int, a Addr)

	// LoadWidened reads an element for each lane.
	LoadWidened(from Addr, e element) Vec
	// BytesToWords widens the unsigned bytes of the first half of v.
	BytesToWords(v Vec) Vec
	// FloatToInt rounds halves to even, or truncates. v is at most 2^30; NaN gives the least integer.
	FloatToInt(v Vec, truncate bool) Vec
	// PackOrder returns the pattern with which Permute puts packed elements in order, or no register
	// if they already are.
	PackOrder(e element) Vec

	// LoadWeights reads a group of signed bytes for each lane, as DotAdd takes them.
	LoadWeights(m method, from Addr) Vec
	// DotAdd adds the products of inputs and weights to the lanes of sum, a group to each. Byte inputs
	// are unsigned on x86, and signed on ARM.
	DotAdd(m method, sum, inputs, weights Vec)

	// LoadColumnBytes reads an unsigned byte for each lane of so many vectors. MulAddColumns takes the
	// ColumnDifference of two such, multiplies it by the elements at an address, and adds that to sums.
	LoadColumnBytes(from Addr, vectors int) []Vec
	ColumnDifference(a, b Vec) Vec
	MulAddColumns(sums, weights []Vec, from Addr, e element, dotInstructions bool)

	// Spread prepares a multiplier, which must not be negative, for MulHigh.
	Spread(m Vec) [2]Vec
	MulHigh(a Vec, m [2]Vec, part highPart) Vec
	// ScaleInDouble multiplies by a float64 below 1 for each lane, and rounds halves away from zero.
	ScaleInDouble(a Vec, scales Addr) Vec
}

// streamDotter is a machine with a quicker DotAdd of bytes for weights that are read once. Their address has no index.
type streamDotter interface {
	DotAddStreamed(sum, inputs Vec, weights Addr)
}

// byteFloater is a machine that is slow to widen and convert. It puts each unsigned byte in the low bits of
// the float 2^23 instead, so that the difference of two such is exactly that of their bytes.
type byteFloater interface {
	// OffsetFloats returns a function that reads a byte for each lane.
	OffsetFloats() func(from Addr) Vec
}

// laneDotter is a machine whose DotAdd can take the same group of inputs for every lane at no extra
// cost. The register of inputs must be one of the first 16.
type laneDotter interface {
	LoadInto(v Vec, from Addr)
	DotAddLane(m method, sum, inputs, weights Vec, lane int)
}
