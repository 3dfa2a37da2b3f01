package manual

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const sharedLimits = "internal/limit/limit.go"

// A bound is a constant of the source, which counts bytes if its name says so.
type bound struct{ file, name, what string }

var limits = []struct {
	title  string
	bounds []bound
}{
	{"A model's file", []bound{
		{sharedLimits, "FileBytes", "the file, with its external data. TFLite's constants and variables may widen to twice that"},
		{sharedLimits, "Nodes", "nodes, with subgraphs and with loops of a fixed count written out. TFLite's tensors and buffers may each be four times as many"},
		{sharedLimits, "Nesting", "depth of subgraphs"},
		{"ops/flow/loop.go", "maxUnrolled", "steps of a loop with a fixed count"},
		{"ops/flow/loop.go", "maxUncertain", "those of a loop that the signal's values may end early"},
		{"ops/tflite/ports.go", "maxPorts", "a TFLite file's inputs, and its outputs"},
		{"ops/tflite/internal/schema/read.go", "maxListed", "elements of its lists and names, and at most 4 for each byte of the file"},
		{"ops/estimator/trees.go", "maxSteps", "tests and votes that a row can take in a set of trees"},
		{sharedLimits, "RowElements", "a row or table whose size an option gives, or a support vector machine's weights"},
	}},
	{"Any graph", []bound{
		{sharedLimits, "Rank", "axes of a tensor"},
		{sharedLimits, "Elements", "elements of a tensor for each input step, or for the whole input under `--whole` and `Graph.Eval`"},
		{sharedLimits, "FoldedBytes", "constants that are computed at load"},
		{sharedLimits, "FoldedWork", "multiply-adds that go into those"},
		{"ops/passes/band.go", "maxNear", "steps back and ahead that attention may see. Wide bands take seconds to load"},
		{"ops/passes/band.go", "maxProbedPairs", "entries of a mask that are examined, such as one that is cut from a stored buffer"},
		{"ops/passes/fitting.go", "maxFittedRows", "steps within which computed indices must settle and repeat. Indices that are also clamped to the end get only a few thousand"},
		{sharedLimits, "WireElements", "elements that a node gives or reads for one step, or for one window if the model pads it along time"},
		{sharedLimits, "PlannedElements", "those of all nodes together"},
		{sharedLimits, "GatheredElements", "those of them that are gathered by scattered indices"},
		{sharedLimits, "Addresses", "addresses through which all products read one step: at most one for each tap, position and run of channels"},
		{"pulse/plan/arena.go", "maxHop", "input steps in a hop"},
	}},
	{"A stream", []bound{
		{sharedLimits, "StateBytes", "its state"},
		{sharedLimits, "ScratchBytes", "working memory for one pulse. Larger writes and batches run in rounds"},
		{sharedLimits, "AheadBytes", "rows of one input that wait for another, unless they are a single write"},
		{"pulse/plan/snapshot.go", "latestT", "input steps before a snapshot"},
	}},
	{"A pipeline file", []bound{
		{"stream/internal/settings/parse.go", "MaxBytes", "its size"},
		{"stream/pipeline/document.go", "maxStages", "stages"},
		{"stream/internal/settings/parse.go", "MaxDepth", "levels of nesting"},
		{"stream/internal/settings/parse.go", "MaxKeys", "keys of one mapping. The whole file may have four times as many"},
		{"stream/internal/settings/parse.go", "MaxValues", "values, once aliases are expanded"},
		{"stream/pipeline/stage_formula.go", "maxFormulaText", "characters in one stage's formulas"},
	}},
	{"A signal's file", []bound{
		{"stream/signal/format.go", "MaxChannels", "channels of a streamed input"},
		{"stream/signal/format.go", "MaxRate", "rate, in Hz"},
		{"stream/signal/csv_rows.go", "maxRowBytes", "one CSV row"},
		{"stream/signal/read_json.go", "maxJSONBytes", "one JSON value, such as a list of all readings"},
		{"stream/signal/log.go", "MaxDevices", "devices"},
		{"stream/signal/log.go", "maxSortedBytes", "memory for rows that must be put in order, which is about 10 million of them"},
		{"stream/signal/read_arrays.go", "maxArrays", "arrays that are loaded whole"},
		{"stream/signal/read_arrays.go", "maxArrayBytes", "their size, at 4 bytes for a float and 8 for anything else"},
		{"stream/signal/read_wav.go", "maxWAVChunks", "WAV chunks before the samples"},
	}},
	{"A service", []bound{
		{"stream/naming/naming.go", "MaxWords", "wildcards in a pattern of subjects"},
		{"stream/naming/naming.go", "MaxID", "bytes in an id, or in each word of one that a pattern gives"},
		{"stream/inlet.go", "maxOffset", "an offset"},
		{"stream/signal/accept.go", "maxPacketRows", "rows in a packet that `Pulse-Accept` asks for"},
		{"stream/convert/encoder.go", "maxPacketBytes", "the size of such a packet"},
		{"stream/ports.go", "maxUpsampling", "the factor by which a stream's input or results are upsampled"},
		{"stream/tuning/tuning.go", "MaxHeader", "bytes of settings in one message"},
		{"stream/tuning/table.go", "maxFileBytes", "a table of settings"},
		{"stream/natsdurable/config.go", "maxPartitions", "partitions in durable mode"},
		{"stream/natsdurable/config.go", "maxReplicas", "replicas in durable mode"},
	}},
	{"A lexicon or token list", []bound{
		{"stream/lexicon/lexicon.go", "maxFileBytes", "its size"},
		{"stream/lexicon/lexicon.go", "maxLines", "lines"},
		{"stream/lexicon/lexicon.go", "maxLineBytes", "one line"},
	}},
}

func (b bound) value(t *testing.T) string {
	expression := declarations(t, b.file)[b.name]
	require.NotNil(t, expression, "%s has no %s", b.file, b.name)
	result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, types.ExprString(expression))
	require.NoError(t, err)
	n, exact := constant.Uint64Val(constant.ToInt(result.Value))
	require.True(t, exact, b.name)
	switch power := bits.TrailingZeros64(n); {
	case strings.HasSuffix(b.name, "Bytes"):
		unit := min(power/10, 3)
		return fmt.Sprintf("%d %s", n>>(10*unit), []string{"bytes", "KiB", "MiB", "GiB"}[unit])
	case n == 1<<power && power >= 20:
		return fmt.Sprintf("2^%d", power)
	}
	return message.NewPrinter(language.English).Sprint(n)
}

func TestReferenceOfLimits(t *testing.T) {
	page := newReferencePage("Limits", "the constants in the code")
	page.paragraph("Anything past one of these fixed limits is refused with an error. The service's limits are [flags](../service.md#limits).")
	unlisted := declarations(t, sharedLimits)
	for _, group := range limits {
		page.paragraph("## " + group.title)
		page.table("what", "at most")
		for _, b := range group.bounds {
			page.row(b.what, b.value(t))
			delete(unlisted, b.name)
		}
	}
	require.Empty(t, unlisted, "describe these limits in the table above")
	page.requireCurrent(t, "limits.md")
}
