package fixed

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// The gates of an LSTM, in the order of their sums.
const (
	InputGate = iota
	ForgetGate
	CellGate
	OutputGate
)

// gateBits is the whole bits of a gate's sum, and maxCellBits the most that the cell state can have.
const gateBits, maxCellBits = 3, 6

// Cell describes one step of an integer LSTM, after its products and before any projection.
type Cell struct {
	// Coupled cells have no input gate, and take in what they forget.
	Coupled bool
	Gates   [4]Gate
	// Bits counts the whole bits of the cell state. Clip bounds its counts, unless it is 0.
	Bits int
	Clip int32
	// Hidden is the format of the result.
	Hidden quant.Format
}

// Gate holds what a gate may do to its sum, each with a value for each unit.
type Gate struct {
	// Peephole weighs the cell state.
	Peephole       []int16
	PeepholeFactor quant.Multiplier
	// Gains and Biases follow a layer normalisation.
	Gains     []int16
	Biases    []int64
	GainScale float32
}

// Step takes the sums of the input in int16 and those of the last result in int32, both as
// [batch, gates × units], and the cell state as [batch, units]. It gives the result and the next state.
func (c Cell) Step() pulse.Op {
	// The output gate and the state's tanh are in Q0.
	return &cell{Cell: c, toHidden: quant.NewMultiplier(float64(float32(0x1p-30 / float64(c.Hidden.Scale))))}
}

type cell struct {
	Cell
	toHidden quant.Multiplier
}

func (*cell) TakesNarrow() {}
func (*cell) Name() string { return "FixedLSTM" }
func (*cell) Outputs() int { return 2 }

func (c *cell) String() string {
	return fmt.Sprintf("FixedLSTM{%v, Q%d, clip %d, %08x}", c.Hidden, c.Bits, c.Clip, crc32.ChecksumIEEE(fmt.Append(nil, c.Coupled, c.Gates)))
}

func (*cell) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	return axis < len(in[input].Shape)-1
}

func (c *cell) firstGate() int { return int(opkit.Bit[int64](c.Coupled)) }

func (c *cell) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := checkCounts(t.In, pulse.Int16, pulse.Int32, pulse.Int16); err != nil {
		return nil, err
	}
	state := t.In[2].Shape
	last, err := opkit.ResolveAxis(-1, len(state))
	if err != nil {
		return nil, err
	}
	units, _ := state[last].Int()
	sums := opkit.ReplaceAxis(state, last, state[last].Times(len(c.Gates)-c.firstGate()))
	misfit := func(g Gate) bool {
		return (g.Peephole != nil && len(g.Peephole) != units) || (g.Gains != nil && (len(g.Gains) != units || len(g.Biases) != units))
	}
	switch {
	case units < 1 || !slices.Equal(t.In[0].Shape, sums) || !slices.Equal(t.In[1].Shape, sums) || slices.ContainsFunc(c.Gates[:], misfit):
		return nil, opkit.BadShape("its weights do not suit its state")
	case c.toHidden.Shift >= 0 && c.toHidden.Value != 0:
		return nil, opkit.BadParameter("the scale of its result, %g, is too small", c.Hidden.Scale)
	case c.Bits < 0 || c.Bits > maxCellBits:
		return nil, opkit.BadParameter("the scale of its cell state must be a power of two from 2^-15 to 2^%d", maxCellBits-15)
	}
	// The tables are made here, since a pulse may not allocate.
	gateLogistic()
	tanhTables[gateBits]()
	tanhTables[c.Bits]()
	return []pulse.Fact{{Type: pulse.Int8, Shape: state}, {Type: pulse.Int16, Shape: state}}, checkResult(c.Hidden.Type, pulse.Int8, pulse.Int8)
}

// A table holds a function in Q0 for each 16-bit count, in the order of their bits.
type table [1 << 16]int16

// mirroredTable computes a function for negative counts. Its value for −x is mirror less that for x.
func mirroredTable(mirror int32, f func(x int32) int32) *table {
	t := new(table)
	for x := int32(math.MinInt16); x < 0; x++ {
		y := f(x)
		t[uint16(-x)], t[uint16(x)] = int16(mirror-y), int16(y)
	}
	t[0] = int16((mirror + 1) / 2)
	return t
}

var gateLogistic = sync.OnceValue(func() *table {
	return mirroredTable(short.one(), func(x int32) int32 { return short.one() - short.overOnePlus(short.exp(x, gateBits)) })
})

// tanhTables has one for each number of whole bits.
var tanhTables = func() (tables [maxCellBits + 1]func() *table) {
	for whole := range tables {
		tables[whole] = sync.OnceValue(func() *table {
			return mirroredTable(0, func(x int32) int32 {
				return -short.shiftedUp(short.twoOverOnePlus(short.exp(x, whole+1))-1<<(short-2), 2)
			})
		})
	}
	return tables
}()

// sums holds the two parts of one gate's sums.
type sums struct {
	ofInput  []int16
	ofResult []int64
}

func (s sums) at(unit int) int32 { return short.saturated(int64(s.ofInput[unit]) + s.ofResult[unit]) }

func (c *cell) Eval(call *pulse.Call) error {
	all, states := sums{pulse.Elements[int16](call.In[0]), call.In[1].Ints}, pulse.Elements[int16](call.In[2])
	hidden, next := pulse.Elements[int8](call.Out[0]), pulse.Elements[int16](call.Out[1])
	units := call.In[2].Shape[len(call.In[2].Shape)-1]
	for at := 0; at < len(states); at += units {
		var gates [4]sums
		for gate := c.firstGate(); gate < len(gates); gate++ {
			gates[gate], all = sums{all.ofInput[:units], all.ofResult[:units]}, sums{all.ofInput[units:], all.ofResult[units:]}
		}
		c.step(hidden[at:][:units], next[at:][:units], &gates, states[at:][:units])
	}
	return nil
}

// piece is how many units a step takes at once, which bounds its scratch.
const piece = 128

func (c *cell) step(hidden []int8, next []int16, gates *[4]sums, state []int16) {
	logistic, tanh, tanhOfState := gateLogistic(), tanhTables[gateBits](), tanhTables[c.Bits]()
	least, most := int32(math.MinInt16), int32(math.MaxInt16)
	if c.Clip > 0 {
		least, most = -c.Clip, c.Clip
	}
	var spreads [4]spread
	var opened [4][piece]int16
	for gate := c.firstGate(); gate < OutputGate; gate++ {
		spreads[gate] = c.Gates[gate].spread(gates[gate], state)
	}
	for from := 0; from < len(state); from += piece {
		n := min(piece, len(state)-from)
		for gate := c.firstGate(); gate < OutputGate; gate++ {
			c.Gates[gate].open(opened[gate][:n], from, gates[gate], state, spreads[gate], [...]*table{logistic, logistic, tanh}[gate])
		}
		for i := 0; c.Coupled && i < n; i++ {
			opened[InputGate][i] = math.MaxInt16 - opened[ForgetGate][i]
		}
		update(next[from:][:n], state[from:], &opened, c.Bits, least, most)
	}
	// The output gate peeps at the new state.
	spreads[OutputGate] = c.Gates[OutputGate].spread(gates[OutputGate], next)
	for from := 0; from < len(state); from += piece {
		shown := opened[OutputGate][:min(piece, len(state)-from)]
		c.Gates[OutputGate].open(shown, from, gates[OutputGate], next, spreads[OutputGate], logistic)
		c.show(hidden[from:], shown, next[from:], tanhOfState)
	}
}

// update forgets some of the state, and takes in some of the cell gate.
func update(next, state []int16, opened *[4][piece]int16, wholeBits int, least, most int32) {
	shift := uint(int(short)+wholeBits) & 31
	for i, before := range state[:min(len(next), piece)] {
		kept, added := int32(opened[ForgetGate][i])*int32(before), int32(opened[InputGate][i])*int32(opened[CellGate][i])
		// Both are shiftedDown, for which these products leave room in 32 bits.
		next[i] = int16(min(max((kept+1<<(short-1)+kept>>31)>>short+(added+1<<shift>>1+added>>31)>>shift, least), most))
	}
}

// show gives the share of the state's tanh that the output gate lets through.
func (c *cell) show(hidden []int8, shares, state []int16, tanh *table) {
	hidden, state = hidden[:len(shares)], state[:len(shares)]
	// It spells out Apply for a factor below 1, so that the loop has no branch.
	factor, shift, zero := int64(c.toHidden.Value), uint(-c.toHidden.Shift)&63, c.Hidden.Zero
	for i, share := range shares {
		high := (int64(share)*int64(tanh[uint16(state[i])])*factor + 1<<30) >> 31
		hidden[i] = int8(min(max(int32((high+1<<shift>>1+high>>63)>>shift)+zero, math.MinInt8), math.MaxInt8))
	}
}

// open applies a gate's function to the units from one on.
func (g *Gate) open(out []int16, from int, s sums, state []int16, by spread, function *table) {
	if g.Peephole == nil && g.Gains == nil {
		s = sums{s.ofInput[from:][:len(out)], s.ofResult[from:][:len(out)]}
		for i := range out {
			out[i] = int16(s.at(i))
		}
	} else {
		for i := range out {
			out[i] = int16(g.normalized(g.sum(s, state, from+i), from+i, by))
		}
	}
	// In one loop with these loads, the compiler would saturate by branches, which no CPU can foresee.
	for i, x := range out {
		out[i] = function[uint16(x)]
	}
}

func (g *Gate) sum(s sums, state []int16, unit int) int32 {
	if g.Peephole == nil {
		return s.at(unit)
	}
	return short.saturated(int64(s.at(unit)) + int64(g.PeepholeFactor.Apply(int32(g.Peephole[unit])*int32(state[unit]))))
}

// normBits is the number of fractional bits in a normalised sum.
const normBits = 10

// A spread holds the statistics of a gate's sums, and the factor of its gains.
type spread struct {
	mean                 int32
	overDeviation, toSum quant.Multiplier
}

func (g *Gate) spread(s sums, state []int16) spread {
	if g.Gains == nil {
		return spread{}
	}
	var total, squares int64
	for unit := range state {
		x := int64(g.sum(s, state, unit))
		total, squares = total+x, squares+x*x
	}
	const unit = 1 << (2 * normBits)
	mean := total << normBits / int64(len(state))
	variance := int32((squares*(unit/int64(len(state))) - mean*mean) / unit)
	if variance < 1 {
		variance = int32(min(10000*g.GainScale, math.MaxInt16))
	}
	return spread{int32(mean), inverseRoot(variance), quant.NewMultiplier(math.Ldexp(float64(g.GainScale), int(short)-gateBits))}
}

func (g *Gate) normalized(x int32, unit int, by spread) int32 {
	if g.Gains == nil {
		return x
	}
	scaled := by.overDeviation.Apply(x<<normBits-by.mean)*int32(g.Gains[unit]) + int32(g.Biases[unit])
	return short.saturated(int64(by.toSum.Apply(shiftedDown(scaled, normBits))))
}
