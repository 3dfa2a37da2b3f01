package offline

import (
	"reflect"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// shelvedModels bounds the models that are kept. A bare one is fitted to each file's shape, and a pipeline with no rate to its rate.
const shelvedModels = 8

// A shelf holds what the files of one run need to load only once. A nil one holds nothing.
type shelf struct {
	mutex  sync.Mutex
	models []shelved // the latest used is last

	readTable sync.Once
	table     map[string]pulse.Settings
	tableErr  error
}

type shelved struct {
	fitting  fitting
	pipeline *pipeline.Pipeline
	err      error
}

// A fitting is the options that may differ from file to file.
type fitting struct {
	onnx      onnx.Options
	overrides []string
}

func (s *shelf) pipeline(options pipeline.Options, load func() (*pipeline.Pipeline, error)) (*pipeline.Pipeline, error) {
	if s == nil {
		return load()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	model := shelved{fitting: fitting{options.ONNX, options.Overrides}}
	at := slices.IndexFunc(s.models, func(other shelved) bool { return reflect.DeepEqual(other.fitting, model.fitting) })
	if at >= 0 {
		model = s.models[at]
		s.models = slices.Delete(s.models, at, at+1)
	} else {
		s.models = slices.Delete(s.models, 0, max(len(s.models)+1-shelvedModels, 0))
		model.pipeline, model.err = load()
	}
	s.models = append(s.models, model)
	return model.pipeline, model.err
}

func (s *shelf) settings(read func() (map[string]pulse.Settings, error)) (map[string]pulse.Settings, error) {
	if s == nil {
		return read()
	}
	s.readTable.Do(func() { s.table, s.tableErr = read() })
	return s.table, s.tableErr
}
