package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// maxTakes bounds the takes that pages have left unfinished. One more ends the oldest.
	maxTakes                = 4
	samplesBytes, fileBytes = 4 << 20, 256 << 20
	// soundBytes is how much of a result is kept to be played: about 9 minutes at 16 kHz.
	soundBytes = 32 << 20
	endPoll    = 20 * time.Millisecond
)

var (
	fileExtension = regexp.MustCompile(`\.[a-zA-Z0-9]{1,8}$`)
	namesAFlag    = regexp.MustCompile(` --[a-z]`)
)

// A FileSender sends a file as the one stream that config names, and ends that.
type FileSender func(ctx context.Context, conn *nats.Conn, config natsio.ProducerConfig, path string) (warnings []string, err error)

// A studio takes what a page records. It names each stream itself, and the page knows it by a key.
//
//	POST /trial/                       begins a take, and gives its stream and key
//	POST /trial/KEY/samples?rate=HZ    adds mono f32le
//	POST /trial/KEY/end                ends it, and gives the model's sound as f32le, if it makes any
//	POST /trial/KEY/file?name=NAME     runs a whole file, and answers as end does, with any Warnings in a header
type studio struct {
	*http.ServeMux
	conn     *nats.Conn
	model    *pipeline.Pipeline
	sendFile FileSender
	files    sync.Map // the paths of the files that are being run

	mutex sync.Mutex
	takes []*take
	begun int
}

// A take is one recording or file.
type take struct {
	key    string
	config natsio.ProducerConfig
	sub    *nats.Subscription // nil if the model makes no sound

	sending  sync.Mutex
	producer *natsio.Producer // nil until there are samples
	warnings string

	hearing sync.Mutex
	sound   []byte
}

func newStudio(conn *nats.Conn, model *pipeline.Pipeline, sendFile FileSender) *studio {
	s := &studio{ServeMux: http.NewServeMux(), conn: conn, model: model, sendFile: sendFile}
	s.HandleFunc("/trial/{$}", s.begin)
	s.handle("samples", samplesBytes, s.addSamples)
	s.handle("file", fileBytes, s.runFile)
	s.handle("end", 0, s.end)
	return s
}

func (s *studio) handle(action string, limit int64, act func(*take, *http.Request) ([]byte, error)) {
	s.HandleFunc("/trial/{key}/"+action, func(w http.ResponseWriter, r *http.Request) {
		t := s.find(r.PathValue("key"))
		if t == nil {
			http.Error(w, fault.New(fault.UnknownName, "this recording is over; start another").Error(), http.StatusNotFound)
			return
		}
		t.sending.Lock()
		defer t.sending.Unlock()
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		answer, err := act(t, r)
		if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			err = fault.New(fault.FileTooLarge, "the page takes at most %d MiB, or 23 minutes of sound that the browser decodes; give a longer file to pulse run, as WAV or FLAC if it is sound", limit>>20)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Warnings", url.PathEscape(t.warnings))
		_, _ = w.Write(answer) // It fails only if the page has left.
	})
}

func (s *studio) begin(w http.ResponseWriter, _ *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.begun++
	t := &take{key: rand.Text(), config: natsio.ProducerConfig{Prefix: wire.DefaultIn, Out: wire.DefaultOut, Stream: "take-" + strconv.Itoa(s.begun), Wait: patience}}
	if inputs := s.model.Model.Inputs(); len(inputs) > 1 {
		t.config.Input = inputs[0].Name
	}
	if i := slices.IndexFunc(s.model.Outputs, func(out pipeline.Output) bool { return out.Audio }); i >= 0 {
		var err error
		t.sub, err = s.conn.Subscribe(wire.DefaultOut+"."+t.config.Stream+"."+s.model.Model.Outputs()[i].Name, t.hear)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	if len(s.takes) == maxTakes { // The service ends its stream as idle.
		s.remove(s.takes[0])
	}
	s.takes = append(s.takes, t)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{"stream": t.config.Stream, "key": t.key}) // It fails only if the page has left.
}

func (s *studio) find(key string) *take {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if i := slices.IndexFunc(s.takes, func(t *take) bool { return t.key == key }); i >= 0 {
		return s.takes[i]
	}
	return nil
}

// remove needs the studio's lock.
func (s *studio) remove(t *take) {
	s.takes = slices.DeleteFunc(s.takes, func(other *take) bool { return other == t })
	_ = t.sub.Unsubscribe() // It fails only if there is nothing to undo.
}

func (t *take) hear(msg *nats.Msg) {
	t.hearing.Lock()
	defer t.hearing.Unlock()
	if len(t.sound) < soundBytes {
		t.sound = append(t.sound, msg.Data...)
	}
}

func (s *studio) addSamples(t *take, r *http.Request) (_ []byte, err error) {
	if t.producer == nil {
		config := t.config
		rate, _ := strconv.Atoi(r.URL.Query().Get("rate"))
		if rate <= 0 {
			return nil, fault.New(fault.BadRate, "the samples have no rate")
		}
		config.Format = signal.Format{Encoding: signal.F32LE, Rate: rate, Channels: 1}
		t.producer, err = natsio.NewProducer(s.conn, config)
		if err != nil {
			return nil, err
		}
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return nil, t.producer.Send(r.Context(), data)
}

// runFile goes by way of the disk, since a file's readers seek, and know some kinds by their extension.
func (s *studio) runFile(t *take, r *http.Request) ([]byte, error) {
	name := r.URL.Query().Get("name")
	file, err := os.CreateTemp("", "pulse-*"+fileExtension.FindString(name))
	if err != nil {
		return nil, err
	}
	s.files.Store(file.Name(), nil)
	defer s.removeFile(file.Name())
	_, err = io.Copy(file, r.Body)
	if err := cmp.Or(err, file.Close()); err != nil {
		return nil, err
	}
	warnings, err := s.sendFile(r.Context(), s.conn, t.config, file.Name())
	reword := func(text string) string {
		if namesAFlag.MatchString(text) {
			text += " (the page takes no flags, but pulse run and pulse pub do)"
		}
		return strings.ReplaceAll(text, file.Name(), filepath.Base(name))
	}
	if err != nil {
		return nil, errors.New(reword(err.Error()))
	}
	t.warnings = reword(strings.Join(warnings, "; "))
	return s.finish(r.Context(), t)
}

func (s *studio) removeFile(path string) {
	_ = os.Remove(path) // The system clears its temporary files in time.
	s.files.Delete(path)
}

// removeFiles is for an interrupt, which does not wait for the files that are being run.
func (s *studio) removeFiles() {
	for path := range s.files.Range {
		s.removeFile(path.(string))
	}
}

func (s *studio) end(t *take, r *http.Request) ([]byte, error) {
	if t.producer == nil {
		return s.finish(r.Context(), t)
	}
	if err := t.producer.End(r.Context()); err != nil {
		return nil, err
	}
	for ; ; time.Sleep(endPoll) {
		progress, err := t.producer.Progress(r.Context())
		switch {
		case errors.Is(err, natsio.ErrUnanswered):
		case err != nil:
			return nil, err
		case !progress.Open:
			return s.finish(r.Context(), t)
		}
	}
}

// finish returns the sound of a take whose stream has ended, and forgets the take.
func (s *studio) finish(ctx context.Context, t *take) ([]byte, error) {
	heard := make(chan struct{})
	if err := s.conn.Barrier(func() { close(heard) }); err != nil {
		return nil, err
	}
	select {
	case <-heard:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.mutex.Lock()
	s.remove(t)
	s.mutex.Unlock()
	t.hearing.Lock()
	defer t.hearing.Unlock()
	return t.sound, nil
}
