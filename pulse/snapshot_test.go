package pulse_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Offsets in a snapshot, from the doc comment of package plan.
const versionAt, hashAt, lengthAt, endedAt, entriesAt = 6, 8, 40, 48, 49

const (
	signalLength = 40
	savedAt      = 21
	rowsAhead    = 2
)

// midway returns a stream of the stateful graph whose second input is a little ahead.
func midway(t testing.TB, model *pulse.Model) *streamtest.Recorder {
	inputs := statefulInputs(signalLength)
	r := streamtest.Open(model, inputs)
	require.NoError(t, r.Feed(savedAt, nil))
	require.NoError(t, r.WriteInput(1, inputs["gain"].Floats[savedAt:][:rowsAhead]))
	r.Fed[1] += rowsAhead
	return r
}

func snapshotOf(t testing.TB, s *pulse.Stream) []byte {
	snapshot, err := s.Snapshot(nil)
	require.NoError(t, err)
	return snapshot
}

// edited changes a copy of a snapshot, and mends its checksum.
func edited(snapshot []byte, edit func(body []byte) []byte) []byte {
	return sealed(edit(slices.Clone(snapshot[:len(snapshot)-4])))
}

func sealed(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(body), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func atLength(snapshot []byte, length uint64) []byte {
	return edited(snapshot, func(b []byte) []byte { binary.LittleEndian.PutUint64(b[lengthAt:], length); return b })
}

// requireGoesOn checks that a snapshot of midway leads to the whole-sequence output.
func requireGoesOn(t *testing.T, snapshot []byte) {
	t.Helper()
	want, err := stateful().Eval(statefulInputs(signalLength))
	require.NoError(t, err)
	r := midway(t, compile(t, stateful()))
	r.Reopen()
	require.NoError(t, r.Restore(snapshot))
	got, err := r.Finish(signalLength)
	require.NoError(t, err)
	require.NoError(t, streamtest.Close(want, got))
}

// The fixture is never to be made anew: users hold snapshots like it.
func TestVersion1KeepsOpening(t *testing.T) {
	snapshot, err := os.ReadFile("testdata/v1.snapshot")
	require.NoError(t, err)
	requireGoesOn(t, snapshot)
}

func TestSnapshotsMoveBetweenKernelTiers(t *testing.T) {
	const destination = "PULSE_TEST_SNAPSHOT"
	if path := os.Getenv(destination); path != "" {
		require.NoError(t, os.WriteFile(path, snapshotOf(t, midway(t, compile(t, stateful())).Stream), 0o644))
		return
	}
	if testing.Short() {
		t.Skip("it starts a process for each tier")
	}
	for _, tier := range kernels.Tiers() {
		path := filepath.Join(t.TempDir(), tier)
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), destination+"="+path, "PULSE_KERNELS="+tier)
		printed, err := child.CombinedOutput()
		require.NoError(t, err, "%s", printed)
		snapshot, err := os.ReadFile(path)
		require.NoError(t, err)
		requireGoesOn(t, snapshot)
	}
}

func TestARefusedSnapshotLeavesTheStreamAsItWas(t *testing.T) {
	model := compile(t, stateful())
	good := snapshotOf(t, midway(t, model).Stream)
	r := streamtest.Open(model, statefulInputs(signalLength))
	require.NoError(t, r.Feed(9, nil))
	before := snapshotOf(t, r.Stream)
	refused := func(snapshot []byte, code pulse.Code, mentions ...string) {
		t.Helper()
		requireCode(t, r.Restore(snapshot), code, mentions...)
		require.Equal(t, before, snapshotOf(t, r.Stream))
	}
	const damaged = "input.snapshot_damaged"
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1 << (i % 8)
		refused(flipped, damaged)
		refused(good[:i], damaged)
	}
	refused(append(slices.Clone(good), 0), damaged)
	refused(edited(good, func(b []byte) []byte { b[versionAt] = 2; return b }), damaged, "version 2")
	refused(edited(good, func(b []byte) []byte { return b[:entriesAt] }), damaged, "narrow#1")
	refused(edited(good, func(b []byte) []byte { return b[:len(b)-1] }), damaged, "malformed")
	refused(edited(good, func(b []byte) []byte { return append(b, 0xff, 0xff, 0xff, 0xff) }), damaged, "malformed")
	refused(atLength(good, 1), damaged, "the model needs")
	refused(atLength(good, 1<<63), damaged, "malformed")
	refused(edited(good, func(b []byte) []byte { b[hashAt]++; return b }), "input.snapshot_mismatch")
	refused(snapshotOf(t, compile(t, smoothing()).Open(nil)), "input.snapshot_mismatch")
}

func TestTheHashTellsModelsApart(t *testing.T) {
	length := pulse.Size(pulse.Time)
	padded := func(weight float32, after pulse.Dim) *pulse.Graph {
		g, weights := pulse.NewGraph(), pattern(1, 30, 30)
		weights.Floats[500] = weight
		g.Output("y", g.Source("x", floats(pulse.Time, 30)).Then(tensor.MatMul(), g.Const(weights)).Then(tensor.Pad(0, pulse.Size(1), after, tensor.PadEdge)))
		return g
	}
	hash := compile(t, padded(1, length.Mod(4))).Hash()
	require.Equal(t, hash, compile(t, padded(1, length.Mod(4))).Hash())
	require.NotEqual(t, hash, compile(t, padded(2, length.Mod(4))).Hash())
	require.NotEqual(t, hash, compile(t, padded(1, length.Mod(5))).Hash())

	a, b := padded(1, length.Mod(4)), padded(2, length.Mod(4))
	a.Identity, b.Identity = "one file", "one file"
	require.Equal(t, compile(t, a).Hash(), compile(t, b).Hash())
}

func TestASnapshotIsAppendedAndKnowsTheEnd(t *testing.T) {
	model := compile(t, stateful())
	r := midway(t, model)
	appended, err := r.Snapshot([]byte("head"))
	require.NoError(t, err)
	require.Equal(t, append([]byte("head"), snapshotOf(t, r.Stream)...), appended)

	_, err = r.Finish(signalLength)
	require.NoError(t, err)
	ended := snapshotOf(t, r.Stream)
	require.Len(t, ended, entriesAt+4)
	require.EqualValues(t, 1, ended[endedAt])
	s := model.Open(func(pulse.Output) { t.Error("the end was emitted again") })
	require.NoError(t, s.Restore(ended))
	require.NoError(t, s.Flush())
	requireCode(t, s.Write([]float32{1, 2}), "running.ended")
}

func TestPositionsPast32Bits(t *testing.T) {
	model := compile(t, stateful())
	snapshot := snapshotOf(t, midway(t, model).Stream)
	// from returns the rest of the outputs, had the stream so many more steps behind it.
	from := func(more uint64) (y []float32, positions, steps []int64) {
		s := model.Open(func(out pulse.Output) {
			y, positions = append(y, out.Floats...), append(positions, out.Ints...)
			if out.Port == 0 {
				steps = append(steps, out.Step)
			}
		})
		require.NoError(t, s.Restore(atLength(snapshot, savedAt+more)))
		require.NoError(t, s.WriteInput(1, pattern(1, 30-rowsAhead).Floats))
		for row := range slices.Chunk(pattern(2, 30, 2).Floats, 2) {
			require.NoError(t, s.Write(row))
		}
		require.NoError(t, s.Flush())
		return y, positions, steps
	}
	wantY, wantPositions, wantSteps := from(0)
	require.NotEmpty(t, wantPositions)
	// The outputs run at half the rate, so the input's count and theirs each cross 2^31 and 2^32.
	for _, more := range []uint64{1<<31 - 32, 1<<32 - 32, 1<<33 - 32, 1 << 50} {
		y, positions, steps := from(more)
		require.Equal(t, wantY, y)
		for _, counts := range [][]int64{positions, steps} {
			for i := range counts {
				counts[i] -= int64(more / 2)
			}
		}
		require.Equal(t, wantPositions, positions)
		require.Equal(t, wantSteps, steps)
	}
}

func TestALengthThatWouldOverflowIsRefused(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", floats(pulse.Time, 1<<12)).Then(tensor.Reshape(pulse.Size(pulse.Unknown)))
	g.Output("y", x.Then(tensor.Slice(0, 1, tensor.End, 3)))
	s := compile(t, g).Open(func(pulse.Output) {})
	require.NoError(t, s.Write(make([]float32, 1<<12)))
	snapshot := snapshotOf(t, s)
	requireCode(t, s.Restore(atLength(snapshot, 1<<51+1)), "input.snapshot_damaged")
	require.NoError(t, s.Restore(atLength(snapshot, 1<<40)))
}

func TestStateKeepsItsNameWhenAPassDropsAQueue(t *testing.T) {
	names := func(shared bool) []string {
		g := pulse.NewGraph()
		g.Label("block")
		x := g.Source("x", floats(pulse.Time))
		other := map[bool]*pulse.Wire{true: x, false: x.Then(tensor.Tanh())}[shared]
		delay := tensor.Pad(0, pulse.Size(1), pulse.Size(0).Plus(-1), tensor.PadConstant)
		g.Output("y", x.Then(delay).Then(tensor.Add(), other.Then(delay)).Then(delay))
		return regexp.MustCompile(`block[:0-9]*#[0-9]`).FindAllString(string(snapshotOf(t, compile(t, g).Open(nil))), -1)
	}
	require.Equal(t, []string{"block#1", "block:2#1", "block:3#1"}, names(false))
	require.Equal(t, []string{"block#1", "block:3#1"}, names(true))
}

// FuzzRestore seals what it is given, so that the fuzzer gets past the checksum.
func FuzzRestore(f *testing.F) {
	model := compile(f, stateful())
	r := midway(f, model)
	before := snapshotOf(f, r.Stream)
	_, err := r.Finish(signalLength)
	require.NoError(f, err)
	for _, snapshot := range [][]byte{before, atLength(before, 1<<52), snapshotOf(f, r.Stream), snapshotOf(f, model.Open(nil))} {
		f.Add(snapshot[:len(snapshot)-4])
	}
	rows := pattern(1, 24).Floats
	f.Fuzz(func(t *testing.T, body []byte) {
		s := model.Open(func(out pulse.Output) {
			if out.Step < 0 {
				t.Errorf("an output has the step %d", out.Step)
			}
		})
		require.NoError(t, s.Restore(before))
		if err := s.Restore(sealed(body)); err != nil {
			require.True(t, errors.Is(err, pulse.Code("input.snapshot_damaged")) || errors.Is(err, pulse.Code("input.snapshot_mismatch")), "%v", err)
			require.True(t, bytes.Equal(before, snapshotOf(t, s)), "the stream has changed")
			return
		}
		taken := snapshotOf(t, s)
		require.NoError(t, s.Restore(taken))
		require.True(t, bytes.Equal(taken, snapshotOf(t, s)), "a restore has changed the state")
		for _, err := range []error{s.Write(rows), s.WriteInput(1, rows[:12-rowsAhead]), s.Flush()} {
			require.True(t, err == nil || errors.Is(err, pulse.Code("running.ended")) || errors.Is(err, pulse.Code("input.length")), "%v", err)
		}
	})
}
