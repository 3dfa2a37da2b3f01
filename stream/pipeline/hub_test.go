package pipeline

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/hubtest"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/tflitetest"
)

func pipelineOfModel(file string) string {
	return "version: 1\ninputs: {x: }\nstages: {y: {type: model, file: '" + file + "'}}\noutputs: [y]\n"
}

// modelsOnHub holds a model of every kind. That in triple/ multiplies by a number in another file.
func modelsOnHub(t *testing.T) files {
	m := &onnxtest.Model{}
	m.Output("y", m.Op("Mul", nil, m.Input("x", "T"), m.Raw(1, []int{1}, nil, "location", "weights/w.data")), "T")
	three, err := binary.Append(nil, binary.LittleEndian, float32(3))
	require.NoError(t, err)
	return files{
		"README.md": "unused", "triple/m.onnx": string(m.Bytes()), "triple/weights/w.data": string(three), "triple/weights/unused.data": "unused",
		"pipeline.yaml": pipelineOfModel("triple/m.onnx"), "more/p.yaml": pipelineOfModel("../triple"),
		"lite/m.tflite":  readText(t, tflitetest.Converted(t, "internal_state.fixed.float").Model()),
		"wake/word.json": manifestVersion2, "wake/loud.onnx": loudnessModel(3, 40), "wake/centre.onnx": centreModel(), "wake/other.json": `{"rate": 1}`,
	}
}

func TestEveryKindOfModelLoadsFromAHubWithOnlyItsOwnFiles(t *testing.T) {
	h, triple := hubtest.Start(t, modelsOnHub(t)), []string{"triple/m.onnx", "triple/weights/w.data"}
	for path, needs := range map[string][]string{
		"/triple/m.onnx": triple, "@main/triple/": triple, "": append([]string{"pipeline.yaml"}, triple...), "/more/p.yaml": append([]string{"more/p.yaml"}, triple...),
		"/lite": {"lite/m.tflite"}, "/wake/word.json": {"wake/loud.onnx", "wake/word.json"},
	} {
		ref := "hf://acme/models" + path
		t.Setenv("HF_HUB_CACHE", t.TempDir())
		t.Setenv("HF_HUB_OFFLINE", "")
		local, err := Pull(t.Context(), ref, Options{})
		require.NoError(t, err, ref)
		assert.Equal(t, needs, h.Downloads())
		t.Setenv("HF_HUB_OFFLINE", "1")
		for _, model := range []string{ref, local} {
			p, err := Load(t.Context(), model, Options{})
			require.NoError(t, err, model)
			if len(needs) > 1 && needs[len(needs)-1] == triple[1] {
				assertRows(t, []float32{3, 6}, run(t, p, []float32{1, 2}, every(1)).rows["y"])
			}
		}
	}
}

func TestPullTakesFilesThatDoNotStream(t *testing.T) {
	hubtest.Start(t, modelsOnHub(t))
	for _, name := range []string{"wake/centre.onnx", "wake/other.json", "README.md"} {
		local, err := Pull(t.Context(), "hf://acme/models/"+name, Options{})
		require.NoError(t, err)
		assert.Equal(t, modelsOnHub(t)[name], readText(t, local))
	}
	_, err := Pull(t.Context(), "hf://acme/models/wake", Options{})
	assert.ErrorContains(t, err, "name the file")
}

func TestAStagesFileMayLieOnAHub(t *testing.T) {
	h, ref := hubtest.Start(t, modelsOnHub(t)), "hf://acme/models/triple/m.onnx"
	text := strings.Replace(pipelineOfModel(ref), "{y:", "{first: {type: model, file: 'hf://acme/models/triple'}, y:", 1)
	for path, opts := range map[string]Options{
		filepath.Join(files{"p.yaml": text}.write(t), "p.yaml"): {},
		"p.yaml":           {FS: fstest.MapFS{"p.yaml": {Data: []byte(text)}}},
		"hf://acme/models": {Overrides: []string{"y.file=" + ref}},
	} {
		p, err := Load(t.Context(), path, opts)
		require.NoError(t, err)
		want := map[bool]float32{true: 3, false: 9}[opts.Overrides != nil]
		assertRows(t, []float32{want}, run(t, p, []float32{1}, every(1)).rows["y"])
		asked := 0
		for _, r := range h.Requests() {
			asked += strings.Count(r.URL.Path, "/revision/")
		}
		assert.Equal(t, 1, asked, "all files come from one commit")
	}
}

func TestAPipelineOnAHubCannotNameLocalFiles(t *testing.T) {
	h, local := hubtest.Start(t, nil), filepath.Join(files{"m.onnx": sumModel()}.write(t), "m.onnx")
	t.Chdir(filepath.Dir(local))
	for _, file := range []string{local, "m.onnx", strings.Repeat("../", 20) + local} {
		h.Commit("main", files{"pipeline.yaml": pipelineOfModel(file)})
		_, err := Load(t.Context(), "hf://acme/models", Options{})
		assert.ErrorIs(t, err, fault.ModelNotFound, file)
	}
}

func TestADraftNamesItsFilesOnTheHub(t *testing.T) {
	hubtest.Start(t, modelsOnHub(t))
	for ref, file := range map[string]string{"triple/m.onnx": "triple/m.onnx", "wake/word.json": "wake/loud.onnx"} {
		text, err := Draft(t.Context(), "hf://acme/models/"+ref, t.TempDir(), Options{}, Hints{})
		require.NoError(t, err)
		assert.Contains(t, string(text), "hf://acme/models/"+file)
		_, err = Load(t.Context(), files{"pipeline.yaml": string(text)}.write(t), Options{})
		assert.NoError(t, err)
	}
}

func TestARecogniserOnAHubCostsOnlyTheFilesThatRun(t *testing.T) {
	all := files{"README.md": "unused", "en/tokens.txt": fixture(t, "lstm/tokens.txt"), "en/test_wavs/0.wav": "unused"}
	for _, name := range []string{"encoder-epoch-99-avg-1", "encoder-epoch-99-avg-1.int8", "decoder-epoch-99-avg-1", "joiner-epoch-99-avg-1", "joiner-epoch-99-avg-1.int8"} {
		all["en/"+name+".onnx"] = fixture(t, "lstm/"+name+".onnx")
	}
	h := hubtest.Start(t, all)
	for weights, suffix := range map[string]string{"": "", "int8": ".int8"} {
		t.Setenv("HF_HUB_CACHE", t.TempDir())
		opts := Options{Weights: weights}
		local, err := Pull(t.Context(), "hf://acme/models/en", opts)
		require.NoError(t, err)
		assert.Equal(t, []string{
			"en/decoder-epoch-99-avg-1.onnx", "en/encoder-epoch-99-avg-1" + suffix + ".onnx", "en/joiner-epoch-99-avg-1" + suffix + ".onnx", "en/tokens.txt",
		}, h.Downloads())
		draft, err := Draft(t.Context(), "hf://acme/models/en", t.TempDir(), opts, Hints{})
		require.NoError(t, err)
		assert.Contains(t, string(draft), "hf://acme/models/en/tokens.txt")
		want := loadModel(t, smallRecognisers+"lstm", opts).Model.Hash()
		assert.Equal(t, want, loadModel(t, "hf://acme/models/en", opts).Model.Hash())
		assert.Equal(t, want, loadModel(t, local, Options{}).Model.Hash())
		assert.Equal(t, want, loadModel(t, files{"pipeline.yaml": string(draft)}.write(t), Options{}).Model.Hash())
		assert.Empty(t, h.Downloads())
	}
	h.Commit("main", transducerFiles(t, nil))
	assert.Equal(t, "models", loadModel(t, "hf://acme/models", Options{}).Name)
}
