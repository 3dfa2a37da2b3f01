package natsdurable

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// An engine is what turns a log into results. Only equal engines are sure to repeat each other's.
type engine struct {
	// Model is the model's hash, and Signals the rate and kind of each input. They give state its meaning.
	Model, Signals string
	Kernels        string
	Program        string
}

func engineOf(model *pulse.Model, inputs []stream.Input) engine {
	hash := model.Hash()
	return engine{Model: hex.EncodeToString(hash[:]), Signals: signalsOf(inputs), Kernels: model.Kernels(), Program: programHash()}
}

func signalsOf(inputs []stream.Input) (text string) {
	for _, input := range inputs {
		text += fmt.Sprintf("%v,%t;", stream.RateOf(input), input.Audio)
	}
	return text
}

// family is the same for workers whose streams and settings suit each other.
func (e engine) family() string { return e.Model + "/" + e.Signals }

// continues reports whether model, as this engine runs it, can go on from another engine's state.
func (e engine) continues(model *pulse.Model, other engine) bool {
	hash, _ := hex.DecodeString(other.Model)
	return e.Signals == other.Signals && len(hash) == sha256.Size && model.Accepts([sha256.Size]byte(hash))
}

// programHash tells builds apart, with no version number for anyone to forget. A program that cannot
// read itself counts as unlike any other, which costs only a slower takeover.
var programHash = sync.OnceValue(func() string {
	path, _ := os.Executable()
	file, err := os.Open(path)
	if err != nil {
		return rand.Text()
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return rand.Text()
	}
	return hex.EncodeToString(hash.Sum(nil))
})
