package pipeline

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

const sensor = `version: 1
inputs:
  imu: {rate: 100, columns: [ax, ay, az], non_finite: zero, fill_gaps: 5}
stages:
  scaled: {type: scale, factor: 0.5}
  energy: {type: model, file: sum.onnx}
  moving: {type: segments, threshold: 4}
outputs: [energy, moving]
`

func sensorWith(old, replacement string) files {
	return files{"p.yaml": strings.ReplaceAll(sensor, old, replacement), "sum.onnx": sumModel()}
}

func portsOf(p *Pipeline) (names []string) {
	for _, port := range p.Model.Outputs() {
		names = append(names, port.Name)
	}
	return names
}

func TestAPipelineDescribesItsPorts(t *testing.T) {
	p := sensorWith("", "").mustLoad(t, Options{Taps: []string{"scaled", "energy", "energy.negative"}})
	assert.Equal(t, "p", p.Name)
	assert.Nil(t, p.File)
	assert.Equal(t, []stream.Input{{Rate: 100, NonFinite: stream.ZeroNonFinite, FillGaps: 5, Columns: "ax\nay\naz"}}, p.Inputs)
	assert.Equal(t, [][]string{{"ax", "ay", "az"}}, p.Columns)
	assert.Equal(t, []string{"energy", "moving", "scaled", "negative"}, portsOf(p))
	assert.Equal(t, []Output{{Rate: 100}, {}, {Rate: 100}, {Rate: 100}}, p.Outputs)

	_, err := sensorWith("", "").load(t, Options{Taps: []string{"scald"}})
	assert.ErrorContains(t, err, "the nearest is scaled")
}

func TestABareModelKeepsItsLayout(t *testing.T) {
	folder := files{"sum.onnx": sumModel()}.write(t)
	p, err := Load(t.Context(), folder, Options{Rate: 50})
	require.NoError(t, err)
	assert.Equal(t, "sum", p.Name)
	assert.NotNil(t, p.File)
	assert.Equal(t, []int{1, 3}, p.Model.Inputs()[0].Row)
	assert.Equal(t, 2, p.Model.Inputs()[0].Axis)
	assert.Equal(t, []Output{{Rate: 50}, {Rate: 50}}, p.Outputs)

	_, err = Load(t.Context(), t.TempDir(), Options{})
	assert.ErrorIs(t, err, fault.ModelNotFound, "a folder with no model")
	_, err = Load(t.Context(), folder, Options{Taps: []string{"sum"}})
	assert.ErrorIs(t, err, fault.BadOption)
	_, err = sensorWith("", "").load(t, Options{ONNX: onnx.Options{Window: 4}})
	assert.ErrorIs(t, err, fault.BadOption)
}

func TestOverridesReplaceSettings(t *testing.T) {
	f := small("channels: 2", "y: {type: model, file: total.onnx, carry: {next_state: state}, set: {gain: 1}}")
	p := f.mustLoad(t, Options{Overrides: []string{"y.set.gain=3", "y.set.state=[1, 2]", "x.rate=8"}})
	assert.Equal(t, 8, p.Inputs[0].Rate)
	assertRows(t, values{4, 5}, run(t, p, values{1, 1}, every(1)).rows["y"])

	for assignment, want := range map[string]string{
		"y.hop=1.5": "--override y.hop: y.hop: found 1.5", "z.hop=1": "no input or stage has this name",
		"y.windw=2": "the nearest is window", "hop=2": "expected stage.key=value", "y.set=[": "config.syntax",
	} {
		_, err := f.load(t, Options{Overrides: []string{assignment}})
		assert.ErrorContains(t, err, want)
	}
}

func TestIdentityFollowsMeaningAlone(t *testing.T) {
	hash := func(f files) [32]byte { return f.mustLoad(t, Options{}).Model.Hash() }
	original := hash(sensorWith("", ""))
	moved := sensorWith("sum.onnx", "models/other.onnx")
	moved["models/other.onnx"] = sumModel()
	for name, f := range map[string]files{
		"moved model":  moved,
		"comments":     sensorWith("stages:", "# more\ndescription: new\nstages: # here"),
		"windows text": {"p.yaml": "\ufeff" + strings.ReplaceAll(sensor, "\n", "\r\n"), "sum.onnx": sumModel()},
		"style":        sensorWith("{type: scale, factor: 0.5}", "\n    factor: [5e-1]\n    offset: 0\n    from: imu\n    type: 'scale'"),
		"merge key":    sensorWith("{type: scale, factor: 0.5}", "{<<: &base {type: scale, factor: 2}, factor: 0.5}"),
		"markers":      {"p.yaml": "%YAML 1.2\n---\n" + sensor + "...\n", "sum.onnx": sumModel()},
		"blank remark": sensorWith("stages:", "description:\nstages:"),
		"threshold":    sensorWith("threshold: 4", "threshold: 5"),
		"unused stage": sensorWith("outputs:", "  spare: {type: frames, from: imu, size: 99}\noutputs:"),
	} {
		assert.Equal(t, original, hash(f), name)
	}
	retrained := sensorWith("", "")
	retrained["sum.onnx"] = strings.ReplaceAll(sumModel(), "Neg", "Abs")
	for name, f := range map[string]files{
		"model": retrained, "factor": sensorWith("0.5", "0.25"),
		"rate": sensorWith("100", "200"), "wiring": sensorWith("file:", "from: imu, file:"), "outputs": sensorWith("[energy, moving]", "[moving]"),
	} {
		assert.NotEqual(t, original, hash(f), name)
	}
}

func TestAStageThatNoOutputNeedsDemandsNothing(t *testing.T) {
	var warnings strings.Builder
	p := small("", "y: {type: scale}", "long: {type: frames, size: 99}").mustLoad(t, Options{Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
	assertRows(t, values{1, 2}, run(t, p, values{1, 2}, every(1)).rows["y"])
	assert.Contains(t, warnings.String(), "stage=long")
}

func TestJSONDoesNotDependOnTheOrderOfKeys(t *testing.T) {
	const sorted = `{"inputs": {"x": {}}, "outputs": ["a"], "stages": {
	"a": {"from": "b", "offset": 1, "type": "scale"},
	"b": {"factor": 10, "from": "x", "type": "scale"}}, "version": 1}`
	folder := files{"p.json": sorted, "implied.json": strings.Replace(sorted, `"from": "b", `, "", 1)}.write(t)
	p, err := Load(t.Context(), filepath.Join(folder, "p.json"), Options{})
	require.NoError(t, err)
	assertRows(t, values{21}, run(t, p, values{2}, every(1)).rows["a"])
	_, err = Load(t.Context(), filepath.Join(folder, "implied.json"), Options{})
	assert.ErrorContains(t, err, "implied.json:2:2: a: found no key from")
}

func TestAReferenceMayBeAFolderAURLOrEmbedded(t *testing.T) {
	folder := files{"app/pipeline.yaml": sensor, "app/sum.onnx": sumModel()}.write(t)
	local := filepath.ToSlash(filepath.Join(folder, "app", "sum.onnx"))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "prying.yaml"), []byte(strings.Replace(sensor, "sum.onnx", `"`+local+`"`, 1)), 0o644))
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	defer server.Close()
	store := models.Store{Dir: t.TempDir(), Cache: t.TempDir(), Client: server.Client()}
	t.Setenv("PULSE_OFFLINE", "")
	for ref, opts := range map[string]Options{
		filepath.Join(folder, "app"):      {Store: store},
		server.URL + "/app/pipeline.yaml": {Store: store},
		"app/pipeline.yaml":               {Store: store, FS: os.DirFS(folder)},
		"app":                             {Store: store, FS: os.DirFS(folder)},
	} {
		p, err := Load(t.Context(), ref, opts)
		require.NoError(t, err, ref)
		assertRows(t, values{3}, run(t, p, values{1, 2, 3}, every(1)).rows["energy"])
	}
	_, err := Load(t.Context(), server.URL+"/prying.yaml", Options{Store: store})
	assert.Error(t, err, "a downloaded pipeline must not read a local file")
	_, err = Load(t.Context(), "silero", Options{Store: store})
	assert.ErrorIs(t, err, fault.ModelNotFound)
	assert.ErrorContains(t, err, "silero-vad-8k")
}

func TestBuiltinsLackNothingButTheirModelsWhenOffline(t *testing.T) {
	assert.Equal(t, []string{"dtln", "gtcrn", "microwakeword", "openwakeword", "silero-vad", "silero-vad-8k"}, origin.Builtins())
	for _, name := range origin.Builtins() {
		model, err := origin.BuiltinModel(name)
		require.NoError(t, err)
		require.NotEmpty(t, model.Files)
		_, err = Load(t.Context(), name, Options{Store: models.Store{Dir: t.TempDir(), Cache: t.TempDir(), Offline: true}})
		require.ErrorIs(t, err, fault.DownloadFailed)
		assert.Equal(t, len(model.Files), strings.Count(err.Error(), "cannot download"))
		for _, file := range model.Files {
			assert.ErrorContains(t, err, file.URL)
		}
	}
}

func loadDraft(t *testing.T, model string, opts Options) *Pipeline {
	t.Helper()
	folder := t.TempDir()
	text, err := Draft(t.Context(), model, folder, opts, Hints{})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "draft.yaml"), text, 0o644))
	p, err := Load(t.Context(), filepath.Join(folder, "draft.yaml"), Options{})
	require.NoError(t, err, "%s", text)
	return p
}

func TestADraftRunsAsItIsWritten(t *testing.T) {
	folder := files{"my models/sum #1.onnx": sumModel(), "total.onnx": totalModel(), "mean.onnx": meanModel(4), "any.onnx": meanModel("T")}.write(t)
	six := values{1, 2, 3, 4, 5, 6}
	for _, c := range []struct {
		file, output string
		opts         onnx.Options
		want         values
	}{
		{"my models/sum #1.onnx", "negative", onnx.Options{}, values{-6, -21}},
		{"total.onnx", "total", onnx.Options{Set: map[string]*pulse.Tensor{"gain": pulse.Ints([]int64{2})}}, values{2, 4, 8, 12, 18, 24}},
		{"mean.onnx", "mean", onnx.Options{}, values{2.5}},
		{"any.onnx", "mean", onnx.Options{Window: 3, Hop: 2}, values{2, 4}},
	} {
		p := loadDraft(t, filepath.Join(folder, c.file), Options{ONNX: c.opts, Rate: 50})
		assert.Equal(t, 50, p.Inputs[0].Rate)
		assertRows(t, c.want, run(t, p, six, every(1)).rows[c.output])
	}

	text, err := Draft(t.Context(), filepath.Join(folder, "total.onnx"), folder, Options{}, Hints{})
	require.NoError(t, err)
	for _, line := range []string{`^# Settle each GUESS`, `file: total.onnx\n`, `rate: 100 +# GUESS`, `carry: \{next_state: state\} +# GUESS`, `set: \{gain: 0\} +# GUESS`} {
		assert.Regexp(t, line, string(text))
	}
	text, err = Draft(t.Context(), filepath.Join(folder, "my models/sum #1.onnx"), folder, Options{Rate: 50}, Hints{})
	require.NoError(t, err)
	assert.NotContains(t, string(text), "GUESS")
}

func TestAnEmbeddedPipelineReadsItsLabelsAndLexicon(t *testing.T) {
	f := small("channels: 3", "tokens: {type: ctc, labels_file: tokens.txt}", "y: {type: phrases, file: words}")
	f["tokens.txt"], f["words/ngram.txt"] = "_\na\nb\n", "ab,1\n"
	p, err := Load(t.Context(), "p.yaml", Options{FS: os.DirFS(f.write(t))})
	require.NoError(t, err)
	events := run(t, p, values{0, 1, 0, 0, 0, 1}, every(1)).events["y"]
	require.Len(t, events, 1)
	assert.Equal(t, "ab", events[0].Label)
}

func TestAStageThatCannotBePlannedIsBlamedAtItsLine(t *testing.T) {
	_, err := small("", "a: {type: frames, size: 1, hop: 65536}", "b: {type: frames, size: 1, hop: 4096}", "y: {type: scale}").load(t, Options{})
	assert.ErrorContains(t, err, "p.yaml:6:3: b: ")
}

func TestAPublishedModelMayBeEmbedded(t *testing.T) {
	bundle := os.DirFS(files{
		"app/p.yaml": strings.Replace(sensor, "sum.onnx", "gtcrn/gtcrn.onnx", 1), "app/gtcrn/gtcrn.onnx": sumModel(),
		"silero-vad/silero_vad.onnx": "a stand-in",
	}.write(t))
	opts := Options{FS: bundle, Store: models.Store{Dir: t.TempDir(), Cache: t.TempDir(), Offline: true}}
	p, err := Load(t.Context(), "app/p.yaml", opts)
	require.NoError(t, err)
	assertRows(t, values{3}, run(t, p, values{1, 2, 3}, every(1)).rows["energy"])

	_, err = Load(t.Context(), "silero-vad-8k", opts)
	assert.ErrorContains(t, err, `starts with "a stand-in"`)
	_, err = Load(t.Context(), "dtln", opts)
	assert.ErrorContains(t, err, "downloads are turned off")
	_, err = Load(t.Context(), "absent.yaml", opts)
	assert.ErrorIs(t, err, fault.ModelNotFound)
}
