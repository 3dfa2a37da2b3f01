package signal

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/pulse"
)

var (
	id3v1 = append([]byte("TAGA title"), make([]byte, id3v1Size-10)...)
	id3v2 = []byte("ID3\x04\x00\x00\x00\x00\x00\x02ab")
	ape   = slices.Concat([]byte("APETAGEX\xd0\x07\x00\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xa0"), make([]byte, 8), []byte("APETAGEX"), make([]byte, 24))
	info  = chunk("LIST", 14, "INFOISFT\x02\x00\x00\x00x\x00")
)

// readBothWays requires the same result of a file and of a pipe.
func readBothWays(t *testing.T, data []byte, name string) ([]float32, error) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	_, piped, pipeErr := readPiped(data, path, ReadOptions{})
	r, err := Open(path, ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	samples, err := drain(r)
	require.Equal(t, piped, samples)
	require.Equal(t, fault.CodeOf(pipeErr, ""), fault.CodeOf(err, ""))
	return samples, err
}

func TestMetadataAfterTheSamplesIsNotPlayed(t *testing.T) {
	whole := riff(mono16, chunk("data", 4, twoSamples))
	bytewise := formatChunk(wavPCM, 1, 8)
	for name, data := range map[string][]byte{
		"appended chunks":    slices.Concat(whole, info, chunk("smpl", 3, "abc"), chunk("id3 ", 12, string(id3v2))),
		"appended tags":      slices.Concat(whole, id3v2, ape, id3v1),
		"sector padding":     slices.Concat(whole, make([]byte, 464)),
		"line end":           slices.Concat(whole, []byte("\r\n")),
		"cut metadata":       slices.Concat(whole, info[:15]),
		"open size":          riff(mono16, chunk("data", math.MaxUint32, twoSamples), info),
		"size 0":             riff(mono16, chunk("data", 0, twoSamples), chunk("id3 ", 12, string(id3v2)), metadata),
		"part of a frame":    riff(mono16, chunk("data", 5, twoSamples+"x\x00"), info),
		"odd chunk, any pad": riff(mono16, chunk("data", 4, twoSamples), chunk("note", 1, "a\xff"), info),
		"odd size, no pad":   slices.Concat(riff(bytewise, chunk("data", 1, "\xc0"), info), riff(bytewise, chunk("data", 1, "\x40\x80"))),
	} {
		samples, err := readBothWays(t, data, "in.wav")
		require.NoError(t, err, name)
		assert.Equal(t, []float32{0.5, -0.5}, samples, name)
	}
}

func TestAStaleSizeIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rests := []string{
		twoSamples, strings.Repeat("\x00", 2*maxPadding), strings.Repeat("~", 100), "abcd\x02\x00\x00\x00" + twoSamples, "TAG" + twoSamples,
		twoSamples + string(info), string(chunk("data", 4, twoSamples)), strings.Repeat("\x00", 100) + twoSamples,
	}
	for range 50 {
		var noise []byte
		for range 1 + random.IntN(300) {
			noise = le.AppendUint16(noise, uint16(random.Uint32()))
		}
		rests = append(rests, string(noise))
	}
	for _, rest := range rests {
		staleData := riff(mono16, chunk("data", 4, twoSamples+rest))
		staleBoth := append(riff(mono16, chunk("data", 4, twoSamples)), rest...)
		for _, data := range [][]byte{staleData, staleBoth} {
			_, err := readBothWays(t, data, "in.wav")
			require.ErrorIs(t, err, fault.FileAmbiguous, "%.20q", rest)
			assert.ErrorContains(t, err, "--ignore-length")
		}
	}
}

func TestJoinedWAVFilesAreOneSignal(t *testing.T) {
	for name, first := range wavForms {
		samples, err := readBothWays(t, slices.Concat(first, first, first), "in.wav")
		require.NoError(t, err, name)
		assert.Equal(t, []float32{0.5, -0.5, 0.5, -0.5, 0.5, -0.5}, samples, name)
	}
	r, samples, err := readPiped(slices.Concat(wavForms["float64"], riff(mono16, chunk("data", 0, "")), wavForms["rf64"]), "in.wav", ReadOptions{})
	require.NoError(t, err)
	assert.Equal(t, []float32{0.5, -0.5, 0.5, -0.5}, samples)
	assert.Equal(t, 1, r.Channels)

	_, err = readBothWays(t, slices.Concat(wavForms["float64"], wavForms["24 bits"]), "in.wav")
	require.ErrorIs(t, err, fault.FileMalformed)
	assert.ErrorContains(t, err, "from 8000 Hz and 1 channels to 8000 Hz and 2")
}

func TestSamplesThatBeginLikeMetadataArePlayed(t *testing.T) {
	const sound = "RIFF1234WAVxLIST5678INFxid3 RIFF"
	samples, err := readBothWays(t, riff(mono16, chunk("data", math.MaxUint32, sound)), "in.wav")
	require.NoError(t, err)
	want := make([]float32, len(sound)/2)
	decodeS16(want, []byte(sound))
	assert.Equal(t, want, samples)
}

func TestBigEndianWAV(t *testing.T) {
	for _, c := range []struct {
		tag, bits uint16
		data      string
	}{
		{wavPCM, 8, "\xc0\x40"},
		{wavPCM, 16, "\x40\x00\xc0\x00"},
		{wavPCM, 24, "\x40\x00\x00\xc0\x00\x00"},
		{wavPCM, 32, "\x40\x00\x00\x00\xc0\x00\x00\x00"},
		{wavFloat, 32, "\x3f\x00\x00\x00\xbf\x00\x00\x00"},
		{wavFloat, 64, "\x3f\xe0\x00\x00\x00\x00\x00\x00\xbf\xe0\x00\x00\x00\x00\x00\x00"},
	} {
		var file bytes.Buffer
		for _, field := range []any{
			[]byte("RIFX"), uint32(46 + len(c.data)), []byte("WAVEfmt "), uint32(16), c.tag, uint16(1), uint32(8000), uint32(0), c.bits / 8, c.bits,
			[]byte("data"), uint32(len(c.data)), []byte(c.data), []byte("note"), uint32(2), []byte("ab"),
		} {
			require.NoError(t, binary.Write(&file, binary.BigEndian, field))
		}
		r, samples, err := readPiped(file.Bytes(), "pipe", ReadOptions{})
		require.NoError(t, err, c)
		assert.Equal(t, []float32{0.5, -0.5}, samples, c)
		assert.Equal(t, 8000.0, r.Rate)
	}
}

func TestFLACIsReadToItsEnd(t *testing.T) {
	data, want := flacFile(t, 16000)
	const lastByteOfCount = 25
	for _, count := range []byte{60, 20, 0} {
		data[lastByteOfCount] = count
		samples, err := readBothWays(t, slices.Concat(data, id3v1, id3v2, data, data, ape), "in.flac")
		require.NoError(t, err, count)
		assert.Equal(t, slices.Repeat(want, 3), samples, count)
	}
	other, _ := flacFile(t, 8000)
	for cause, rest := range map[string][]byte{"from 16000 Hz": other, "no block, tag or further FLAC file": wavForms["rf64"], "the rate": other[42:]} {
		_, err := readBothWays(t, slices.Concat(data, rest), "in.flac")
		require.ErrorIs(t, err, fault.FileMalformed)
		assert.ErrorContains(t, err, cause)
	}
}

func TestBytesAfterAnArrayAreRefused(t *testing.T) {
	array := AppendF32LE(encodeNPYHeader(pulse.Float32, []int64{2}), []float32{1, 2})
	for cause, rest := range map[string][]byte{"several arrays": array, "more data": array[len(array)-4:]} {
		_, err := readBothWays(t, slices.Concat(array, rest), "in.npy")
		require.ErrorContains(t, err, cause)
		_, err = loadArray(bytes.NewReader(slices.Concat(array, rest)), new(int64(maxArrayBytes)))
		require.ErrorContains(t, err, cause)
	}
}

func TestCorpusFiles(t *testing.T) {
	folder := testkit.Corpus(t, "files")
	r, samples := readPath(t, filepath.Join(folder, "big_endian.wav"), ReadOptions{})
	assert.Equal(t, []any{16000.0, 4001, float32(0x05ea) / 32768}, []any{r.Rate, len(samples), samples[1]})

	stale, err := os.ReadFile(filepath.Join(folder, "stale_size.wav"))
	require.NoError(t, err)
	_, err = readBothWays(t, stale, "stale_size.wav")
	require.ErrorIs(t, err, fault.FileAmbiguous)
}
