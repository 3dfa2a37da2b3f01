package live

import (
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/stream"
)

// tracing returns a journal whose points are of two rows each.
func tracing() *Journal {
	j := new(Journal)
	var level inspect.Port
	level.Hertz = 2 * pointsPerSecond
	j.beginTraces(&view{model: inspect.Summary{Outputs: map[string]inspect.Port{"level": level}}})
	return j
}

func rowsOf(id string, step int64, rows int) stream.Result {
	return stream.Result{Stream: id, Output: "level", Step: step, Rows: rows, Data: make([]byte, 4*rows)}
}

func historyOf(j *Journal, id string) []result {
	w := newWatch(j.view, id)
	defer j.detach(w)
	return j.attach(w)
}

func TestAHistoryHasPointsAndEntriesInTheOrderThatTheyCame(t *testing.T) {
	j := tracing()
	j.Note(rowsOf("a", 0, 2))
	noteEvent(j, "a", "trigger", "x")
	j.Note(rowsOf("a", 2, 3))
	noteStatus(j, "a", stream.End)
	j.Note(rowsOf("a", 0, 2))
	var told []string
	for _, r := range historyOf(j, "a") {
		if r.Point != nil {
			r.Output = strconv.Itoa(int(r.Point.Step))
		}
		told = append(told, r.Output)
	}
	assert.Equal(t, []string{"0", "out", "2", "4", "status", "0"}, told)
}

func TestATraceKeepsTheLastPointsAndAllocatesNothing(t *testing.T) {
	require.LessOrEqual(t, int(unsafe.Sizeof(heardPoint{})), pointBytes)
	const rows = 20_000
	j := tracing()
	j.Note(rowsOf("a", 0, rows))
	history := historyOf(j, "a")
	require.Len(t, history, traceBytes/(pointBytes+8))
	for i, r := range history {
		require.EqualValues(t, rows-2*(len(history)-i), r.Point.Step)
	}
	more := rowsOf("a", rows, 10)
	assert.Zero(t, testing.AllocsPerRun(9, func() { j.Note(more) }))
}

func TestOnlyANewStreamTakesATraceAndFromTheStalest(t *testing.T) {
	j := tracing()
	for i := range tracedStreams {
		j.Note(rowsOf(strconv.Itoa(i), 0, 5))
	}
	j.Note(rowsOf("0", 5, 1))
	j.Note(rowsOf("old", 100, 2))
	assert.Empty(t, historyOf(j, "old"))
	j.Note(rowsOf("new", 0, 2))
	assert.Len(t, historyOf(j, "new"), 1, "nothing is left of the stream before it")
	assert.Empty(t, historyOf(j, "1"))
	assert.True(t, slices.ContainsFunc(historyOf(j, "0"), func(r result) bool { return r.Point.Step == 4 }))
	assert.Len(t, j.traces, tracedStreams)
}
