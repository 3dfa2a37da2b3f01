package pipeline

import (
	"bytes"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1000000\n"

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile(smallRecognisers + name)
	require.NoError(t, err)
	return string(data)
}

// transducerFiles returns the small LSTM transducer, with some files replaced. An empty text removes one.
func transducerFiles(t testing.TB, changes files) files {
	f := files{"tokens.txt": fixture(t, "lstm/tokens.txt")}
	for _, part := range []string{"encoder", "decoder", "joiner"} {
		f[part+".onnx"] = fixture(t, "lstm/"+part+"-epoch-99-avg-1.onnx")
	}
	maps.Copy(f, changes)
	maps.DeleteFunc(f, func(_, text string) bool { return text == "" })
	return f
}

// withMetadata appends an entry to a model, which replaces any of that key.
func withMetadata(model, key, value string) string {
	entry := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), key)
	entry = protowire.AppendString(protowire.AppendTag(entry, 2, protowire.BytesType), value)
	return string(protowire.AppendBytes(protowire.AppendTag([]byte(model), 14, protowire.BytesType), entry))
}

func offlineEncoder(kind string) string {
	m := &onnxtest.Model{}
	m.Output("encoder_out", m.Op("NoSuchOperator", nil, m.Input("x", "N", "T", 80), m.TypedInput("x_lens", pulse.Int64, "N")), "N", "T", 12)
	return withMetadata(string(m.Bytes()), "model_type", kind)
}

func TestFaultyFoldersAreRefusedWithTheReason(t *testing.T) {
	encoder, tokens := transducerFiles(t, nil)["encoder.onnx"], fixture(t, "lstm/tokens.txt")
	nemo, nemoTokens := fixture(t, "nemo-ctc/model.onnx"), fixture(t, "nemo-ctc/tokens.txt")
	for reason, folder := range map[string]files{
		"no tokens.txt":                    transducerFiles(t, files{"tokens.txt": ""}),
		"no encoder":                       transducerFiles(t, files{"encoder.onnx": ""}),
		"no decoder for":                   transducerFiles(t, files{"decoder.onnx": ""}),
		"no joiner*.onnx":                  transducerFiles(t, files{"joiner.onnx": ""}),
		"no decoder*.onnx and joiner":      transducerFiles(t, files{"decoder.onnx": "", "joiner.onnx": ""}),
		"Git LFS pointer":                  transducerFiles(t, files{"joiner.onnx": lfsPointer}),
		"is truncated":                     transducerFiles(t, files{"encoder.onnx": encoder[:len(encoder)/2]}),
		"encoder.onnx is an offline model": transducerFiles(t, files{"encoder.onnx": offlineEncoder("zipformer2")}),
		`model_type is "ebranchformer"`:    transducerFiles(t, files{"encoder.onnx": withMetadata(encoder, "model_type", "ebranchformer")}),
		`gives T as "soon"`:                transducerFiles(t, files{"encoder.onnx": withMetadata(encoder, "T", "soon")}),
		"a hop of 10":                      transducerFiles(t, files{"encoder.onnx": withMetadata(encoder, "decode_chunk_len", "10")}),
		"found 10 labels":                  transducerFiles(t, files{"tokens.txt": strings.Join(strings.SplitAfter(tokens, "\n")[:10], "")}),
		"decoder.onnx knows 16 tokens, and joiner.onnx scores 15": transducerFiles(t, files{"joiner.onnx": fixture(t, "nemo-transducer/joiner.onnx")}),
		"model.onnx is an offline model":                          {"model.onnx": offlineEncoder("EncDecCTCModelBPE"), "tokens.txt": tokens},
		"has no tokens.txt":                                       {"model.onnx": nemo},
		"run `git lfs pull`":                                      {"model.onnx": lfsPointer, "tokens.txt": tokens},
		"has no <blk>":                                            {"model.onnx": nemo, "tokens.txt": strings.Replace(nemoTokens, "<blk>", "Q", 1)},
		"one for every 4":                                         {"model.onnx": withMetadata(nemo, "subsampling_factor", "4"), "tokens.txt": nemoTokens},
	} {
		_, err := Load(t.Context(), folder.write(t), Options{})
		assert.ErrorContains(t, err, reason)
	}
}

func TestOtherFoldersAreNoRecognisers(t *testing.T) {
	for _, folder := range []files{{"encoder.onnx": sumModel()}, {"model.onnx": sumModel(), "tokens.txt": "a 0\n"}} {
		assert.NotNil(t, loadModel(t, folder.write(t), Options{}).File)
		_, err := Load(t.Context(), folder.write(t), Options{Beam: 4})
		assert.ErrorContains(t, err, "--beam is for a speech recogniser")
	}
	_, err := small("rate: 10", "y: {type: scale}").load(t, Options{Hotwords: "words.txt"})
	assert.ErrorContains(t, err, "--hotwords is for a speech recogniser")
	_, err = Load(t.Context(), smallRecognisers+"lstm", Options{Weights: "int4"})
	assert.ErrorIs(t, err, fault.BadOption)
}

func TestGuessesAmongFilesAreAnnounced(t *testing.T) {
	var log bytes.Buffer
	folder := transducerFiles(t, files{"encoder.onnx": "", "encoder-left-64.onnx": "damaged", "encoder-left-128.onnx": transducerFiles(t, nil)["encoder.onnx"]})
	loadModel(t, folder.write(t), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	assert.Contains(t, log.String(), "running=encoder-left-128.onnx others=[encoder-left-64.onnx]")
	assert.NotContains(t, log.String(), "differ")

	folder = transducerFiles(t, files{"joiner.onnx": "", "joiner-epoch-5.onnx": transducerFiles(t, nil)["joiner.onnx"]})
	loadModel(t, folder.write(t), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	assert.Contains(t, log.String(), "the names of these files differ")
}

func TestRecogniserLoadsFromAFileSystem(t *testing.T) {
	want := hear(t, loadModel(t, smallRecognisers+"lstm", Options{}), smallSound(t), speechRate).events
	for _, folder := range []string{".", "models/en"} {
		bundle := fstest.MapFS{"commands.txt": {Data: []byte("go\n")}}
		for name, text := range transducerFiles(t, nil) {
			bundle[filepath.ToSlash(filepath.Join(folder, name))] = &fstest.MapFile{Data: []byte(text)}
		}
		p := loadModel(t, folder, Options{FS: bundle, Phrases: "commands.txt"})
		assert.Equal(t, want["tokens"], hear(t, p, smallSound(t), speechRate).events["tokens"])
		assert.Equal(t, "phrases", p.Model.Outputs()[2].Name)
	}
}

func TestDraftOfARecogniserIsTheSameModel(t *testing.T) {
	words := filepath.Join(files{"my words.txt": "stop\n"}.write(t), "my words.txt")
	for _, kind := range []string{"lstm", "nemo-ctc"} {
		for _, opts := range []Options{{}, {Weights: "int8", Beam: 3, Hotwords: words, Phrases: words}} {
			path := filepath.Join(t.TempDir(), "p.yaml")
			text, err := Draft(t.Context(), smallRecognisers+kind, filepath.Dir(path), opts, Hints{})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, text, 0o644))
			assert.Less(t, bytes.Count(text, []byte("\n")), 20)
			assert.Equal(t, loadModel(t, smallRecognisers+kind, opts).Graph.Identity, loadModel(t, path, Options{}).Graph.Identity, kind)
		}
	}
}

func TestSearchOptionsApplyToAPipelineFile(t *testing.T) {
	words := filepath.Join(files{"words.txt": "stop\n"}.write(t), "words.txt")
	opts, draft := Options{Beam: 3, Hotwords: words, Phrases: words}, withStages(t, smallRecognisers+"lstm", "")
	assert.Equal(t, loadModel(t, smallRecognisers+"lstm", opts).Graph.Identity, draft.mustLoad(t, opts).Graph.Identity)
	assert.NotEqual(t, draft.mustLoad(t, Options{}).Graph.Identity, draft.mustLoad(t, Options{Beam: 3}).Graph.Identity)
	_, err := draft.load(t, Options{Weights: "int8"})
	assert.ErrorContains(t, err, "--weights is for a speech recogniser's folder")
}

func TestDraftOfAnEncoderFollowsItsMetadata(t *testing.T) {
	text, err := Draft(t.Context(), smallRecognisers+"lstm/encoder-epoch-99-avg-1.int8.onnx", smallRecognisers+"lstm", Options{}, Hints{})
	require.NoError(t, err)
	assert.Contains(t, string(text), "joiner: joiner-epoch-99-avg-1.int8.onnx")

	_, err = Load(t.Context(), smallRecognisers+"lstm/encoder-epoch-99-avg-1.onnx", Options{})
	assert.ErrorContains(t, err, "name its folder")

	alone := files{"encoder.onnx": fixture(t, "nemo-transducer/encoder.onnx")}
	folder := alone.write(t)
	text, err = Draft(t.Context(), filepath.Join(folder, "encoder.onnx"), folder, Options{}, Hints{})
	require.NoError(t, err)
	assert.Contains(t, string(text), "{type: fbank, bands: 128, style: nemo}")
	alone["p.yaml"] = string(text)
	assert.InDelta(t, 12.5, alone.mustLoad(t, Options{}).Outputs[0].Rate, 0)

	for override, reason := range map[string]string{"features.bands=80": "expected rows of [128]", "features.style=kaldi": "expected nemo"} {
		_, err = alone.load(t, Options{Overrides: []string{override}})
		assert.ErrorContains(t, err, reason)
	}
}
