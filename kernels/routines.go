package kernels

import "unsafe"

// The assembly reads the types in this file, and panel and segment, through go_asm.h. Offsets and
// lengths in them count bytes, and a mask has a bit for each lane.

// routine is the address of assembly that takes a job. It is zero where a tier has none.
type routine uintptr

type routines struct {
	tiles        [layouts][widestPanel + 1][tallestTile + 1]routine // productJob; by vectors, then height
	sparse, twin routine
	sliding      [maxSlidingLines + 1]routine // slidingJob; by lines
	unary        [PowHalf + 1]routine         // rowJob, down to smallGRU
	binary       [Cover + 1][SplatB + 1]routine
	reduce       [Max + 1]routine
	softmax      routine
	normalize    routine
	lstm, gru    routine
	smallGRU     [5]routine // by the hidden size's logarithm

	dotProducts routine // tableJob
	weightedSum [widestPanel + 1]routine

	weightedSums  [widestPanel + 1][tallestTile + 1]routine // sumsJob; by vectors, then height
	wideFilter    [tallFilterTile + 1]routine               // filterJob; by height
	shortWinograd routine                                   // winogradJob
	softRamp      routine                                   // rampJob

	runs, gather, transpose routine // shuffleJob
	permute, permuteRows    [maxWindows + 1]routine
	addresses               [3]routine // by vectors of bases

	fftSplit, fftJoin, fftMirror routine    // fftJob
	fftStage, fftTwoStages       [5]routine // by the grain's logarithm

	prefetch routine // an operand, whose stride is its length
	peak     routine // the number of rounds

	intRoutines
}

type operand struct {
	data   unsafe.Pointer
	stride int
}

type productJob struct {
	dst, src, residual operand
	panel              *panel
	// A tile advances row for as long as it fits before end.
	row, end int
	// ahead is how far beyond its weights a tile prefetches, or 0. Each tile leaves the next one
	// the panel's aheadSum less its own.
	ahead int
	// The sparse tile reads so many picks in place of src.
	picks  *pick
	picked int
	// The twin tile also makes this panel.
	twin *panel
}

type rowJob struct {
	dst, a, b, c operand
	rows         int
	// A row's bytes are whole bytes of full vectors, and then the lanes of the mask tail.
	bytes, whole, tail int
	count, epsilon     float32
}

// sized completes the job, and returns it for call.
func (j *rowJob) sized(rows, cols int) unsafe.Pointer {
	ragged := cols & (active.lanes - 1)
	j.rows, j.bytes, j.whole, j.tail = rows, 4*cols, 4*(cols-ragged), lowBits(ragged)
	return unsafe.Pointer(j)
}

type tableJob struct {
	dst, factors *float32
	table        **float32
	rows         int
	// offset is where the full vectors end for DotProducts, and where the columns start for WeightedSum.
	offset, tail int
}

type shuffleJob struct {
	dst, src        operand
	steps, patterns *int32
	bytes, rows     int
	// narrow masks the loads of a source that is shorter than a vector.
	narrow int
}

type fftJob struct {
	dstRe, dstIm, srcRe, srcIm, factors *float32
	bytes, grain                        int
	// A stage takes so many frames, which lie pitch apart.
	frames, pitch int
	// Two stages also take the factors of the later, and how far apart the halves of the first's lie.
	// The routine keeps its loops' ends here.
	later                *float32
	apart, end, groupEnd int
	scale                float32
}
