package models

import (
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

// File says where a file belongs, and where to get it.
type File struct {
	// Model and Name give its place, <Model>/<Name>, in the models folder and the cache.
	Model, Name string
	URL         string
	// SHA256 is in hexadecimal. If it is empty, any download is accepted.
	SHA256 string
}

// Model is a published model that is known by name.
type Model struct {
	Name string
	// Source is the authors' repository.
	Source  string
	Licence string
	// NonCommercial is set if the licence forbids commercial use.
	NonCommercial bool
	Files         []File
}

const (
	rawFiles        = "https://raw.githubusercontent.com/"
	wakeWordRelease = "https://github.com/dscripka/openWakeWord/releases/download/v0.5.1"
)

// fallbacks lists, for a folder of known files, others that hold the same files.
var fallbacks = map[string][]string{wakeWordRelease: {
	// Its authors' own commit, which keeps the files in Git LFS.
	"https://media.githubusercontent.com/media/dscripka/openWakeWord/5337cb1fff0c6f26d8a55414020e3b7b46e969c8/openwakeword/resources/models",
	// A commit of an outsider's pull request, which may vanish.
	rawFiles + "dscripka/openWakeWord/db05bf22402f0aa17a939b0ad9206ab23e2341d7/openwakeword/resources/models",
}}

// fallbackURLs returns where else the file is. Only a checksum can show that it is the same one.
func (f File) fallbackURLs() (addresses []string) {
	if folder, named := strings.CutSuffix(f.URL, "/"+f.Name); named && f.SHA256 != "" {
		for _, other := range fallbacks[folder] {
			addresses = append(addresses, other+"/"+f.Name)
		}
	}
	return addresses
}

// Catalogue returns the known models, in order of name.
func Catalogue() []Model {
	wakeWord := published("openwakeword", "dscripka/openWakeWord", wakeWordRelease, "CC-BY-NC-SA-4.0",
		File{Name: "melspectrogram.onnx", SHA256: "ba2b0e0f8b7b875369a2c89cb13360ff53bac436f2895cced9f479fa65eb176f"},
		File{Name: "embedding_model.onnx", SHA256: "70d164290c1d095d1d4ee149bc5e00543250a7316b59f31d056cff7bd3075c1f"},
		File{Name: "alexa_v0.1.onnx", SHA256: "6ff566a01d12670e8d9e3c59da32651db1575d17272a601b7f8a39283dfbae3e"},
		File{Name: "hey_mycroft_v0.1.onnx", SHA256: "c2a311e8fa1338de89c31b3b46dc4dffd4af2f9a8d6ddead48893c2d301b1f18"})
	wakeWord.NonCommercial = true
	return []Model{
		published("dtln", "breizhn/DTLN", rawFiles+"breizhn/DTLN/1de1f15a8b5b7e1c44905618ff2ef70ca8277fbc/pretrained_model", "MIT",
			File{Name: "model_1.onnx", SHA256: "22b91cae3855e5a0620e66a917ca6c82c58db0e842c770f58d86751c5e8d4ae3"},
			File{Name: "model_2.onnx", SHA256: "e20c92f9233fccf29cddf86970d0d0161a03aebccc26d6f4d5639c4d5ec2e639"}),
		published("gtcrn", "Xiaobin-Rong/gtcrn", rawFiles+"Xiaobin-Rong/gtcrn/3862c44808dca492ea5a8a145d2dc2a1028d08c8/stream/onnx_models", "MIT",
			File{Name: "gtcrn.onnx", SHA256: "f648b02f2d7ff96ebcb0eec2219688a08ed12fe7e3d50f248605a90eba8cad17"},
			File{Name: "gtcrn_simple.onnx", SHA256: "b4718df6228e7bdf1a8a435cf98f838636eb2fd331acabf86ba87c5192ebcb87"}),
		published("microwakeword", "esphome/micro-wake-word-models", rawFiles+"esphome/micro-wake-word-models/05b65922cc433c9df13e98e32a7fe520758c837e/models/v2", "Apache-2.0",
			File{Name: "alexa.json", SHA256: "1d999798b35b1fe2606465b75ab840be51c1811d2909d5e620cefb6e96f8abd0"},
			File{Name: "alexa.tflite", SHA256: "9011a8155b04de858c48038529235cbc0e42e9fca05a55bf588cb80a653a723b"},
			File{Name: "hey_jarvis.json", SHA256: "b153867d818675d8abcc9dace474afe7f83551ae0d5a9b1d71a98681320185af"},
			File{Name: "hey_jarvis.tflite", SHA256: "21a7976add39ee24ec96c63d96b7aaa18e24d1d9824b963e451da8feb4b78b77"},
			File{Name: "hey_mycroft.json", SHA256: "57b2b06fe5fdbbe834a242fabc7af31e4194a550fc382b2c88636a6d62d0d57e"},
			File{Name: "hey_mycroft.tflite", SHA256: "c2a9b6ed51182db72e014781d5a4ece1929dc232a40b5b4be384f0295f0e1571"},
			File{Name: "okay_nabu.json", SHA256: "6dd65604f70fe5ea9d1af73a7bf239529d1fbabc363807f45d2b22ce464ddbed"},
			File{Name: "okay_nabu.tflite", SHA256: "0689abe1912a95a3318a0d8cb2e67bad0cbcfe3e24dd6e050c75debddfb6f891"}),
		wakeWord,
		published("silero-vad", "snakers4/silero-vad", rawFiles+"snakers4/silero-vad/806dcba3f0b5d95282d0889a074954a2f8c6397b/src/silero_vad/data", "MIT",
			File{Name: "silero_vad.onnx", SHA256: "1a153a22f4509e292a94e67d6f9b85e8deb25b4988682b7e174c65279d8788e3"}),
	}
}

func published(name, repository, folder, licence string, files ...File) Model {
	for i := range files {
		files[i].Model = name
		files[i].URL = folder + "/" + files[i].Name
	}
	return Model{Name: name, Source: "https://github.com/" + repository, Licence: licence, Files: files}
}

// Lookup returns the known model of this name.
func Lookup(name string) (Model, error) {
	var names []string
	for _, model := range Catalogue() {
		if model.Name == name {
			return model, nil
		}
		names = append(names, model.Name)
	}
	return Model{}, fault.New(fault.ModelNotFound, "no model is named %q; the known ones are %s", name, fault.Alternatives(name, names))
}

// knownFiles is keyed by "<model>/<file>", and also by "<model>" where that has one file.
func knownFiles() map[string]File {
	files := map[string]File{}
	for _, model := range Catalogue() {
		for _, file := range model.Files {
			files[file.Model+"/"+file.Name] = file
		}
		if len(model.Files) == 1 {
			files[model.Name] = model.Files[0]
		}
	}
	return files
}
