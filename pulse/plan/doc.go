// Package plan turns row operations into a fixed list of kernel calls, its steps, and runs streams through it.
//
// It knows nothing of graphs or operators. Memory is laid out in 4-byte words, held as float32. An
// int64 takes two, and a row of narrow integers is padded to whole words.
//
// It is an inner package: its names may change in any release.
//
// # How a plan is made
//
//   - A view says where a row's elements lie, as offsets with sizes and strides. Transposes, reshapes, slices,
//     broadcasts, concats and pads only make another view, at a cost that does not grow with the elements.
//     A copy is made where a kernel cannot read in place.
//   - Weights are views too. Each product packs its own at the end, in the order that its input has in memory,
//     and lets go of their source. Equal products share one packed copy.
//   - Every convolution and matrix product reads its input through a table of addresses, which point into scratch
//     memory or straight into a stream's ring of history. Taps that only meet padding are dropped. A windowed
//     Fourier basis becomes an FFT unless its rounding would show, and wide convolutions of 3 taps use winograd.go.
//   - Fusion works on steps, after views have vanished. Scales, biases, residuals and activations move into the
//     product before them, and some pairs of element-wise steps become one kernel.
//   - Carried state that a product reads is stored channels last. A large cache that only shifts becomes rings
//     of frames (delays.go). That shows only after the last node, so the graph is then lowered again.
//
// # How it runs
//
//   - Steps on a cycle through carried state take one row of each stream at a time. All others take every row of
//     every stream at once, so a batch is just more rows.
//   - Scratch memory is placed once, by liveness, for about as many rows as stay in the cache. A large write or
//     batch runs as several rounds. No choice in the plan depends on the number of rows.
//   - How often a transducer's joiner and decoder run depends on the data, so each is a subplan: a plan with no
//     state, run on rows that its caller fills. The caller is one step, a Loop, which gets the frames of all
//     streams at once.
//   - For a single row of an integer model, a worker keeps each step's call with its operands in place (script.go).
//   - A large model's long steps can be cut by rows or columns, for other cores to share (spread.go).
//
// # Snapshots
//
// This is version 1 of the format. Integers are little-endian, and integer and bool elements are int64.
//
//	bytes  field
//	6, 2   "PLSNAP", and the version
//	32     the model's hash
//	8      the length of the input so far
//	1      1 if the stream was flushed, and then there are no entries
//	any    entries in any order: 4 bytes for the name's length, the name, 4 for the count of words, and the words
//	4      the CRC-32C of all bytes before it
//
//	entry          holds
//	NODE#K         part K, from 1, of a node's state: a tensor, or a queue's latest rows, oldest first
//	input:NAME     rows that wait for more input
//	output:NAME#1  rows of events that wait for the input to reach their times
//	start          the seconds given to Stream.StartAt, as a float64, unless they are 0
//	unfilled       nothing; it marks a stream that began without its pipeline's prefill
//
// NODE is a name in the pulsed graph, and a second node of that name is NODE:2. Elements stand in row-major order
// of the graph's shapes, whatever their layout in memory, and a running sum is float64. Entries that the model does
// not need are ignored. Zeros complete the first release's shorter entries, for padded frames, segments and events.
package plan
