package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
)

// pubJSONBytes is about the size of a message with the readings of a file.
const pubJSONBytes = 8 << 10

// A jsonSource sends readings as they are written, so that the service picks their fields.
type jsonSource struct {
	io.ReadCloser
	name    string
	live    bool
	devices *signal.JSONDevices
}

func holdsJSON(path string, read signal.ReadOptions) bool {
	if read.Kind != "" {
		return read.Kind == signal.JSONLines || read.Kind == "json"
	}
	return read.Format.Encoding == signal.JSON || signal.KindOf(path) == signal.JSONLines || strings.EqualFold(filepath.Ext(path), ".json")
}

func (f *pubFlags) openJSON(path string, stdin io.Reader, read signal.ReadOptions) (pubSource, error) {
	if f.realtime || f.s16 || len(read.Columns) > 0 {
		return nil, fault.New(fault.BadOption, "JSON is sent as it is, so --realtime, --s16 and --columns do not apply; the service's pipeline names the fields")
	}
	f.producer.Format = signal.WithRate(signal.Format{Encoding: signal.JSON, Channels: read.Format.Channels}, signal.RateOf(read.Format))
	if f.input.rate.Known() {
		f.producer.Format = signal.WithRate(f.producer.Format, f.input.rate)
	}
	if path == "-" {
		return &jsonSource{io.NopCloser(stdin), "standard input", f.live, signal.NewJSONDevices(read.Device)}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "cannot read the readings")
	}
	return &jsonSource{file, path, f.live, signal.NewJSONDevices(read.Device)}, nil
}

func (*jsonSource) Warnings() []string { return nil }

// messages gives a pipe's readings a message each, and a file's one for several.
func (s *jsonSource) messages() iter.Seq[pubMessage] {
	return func(yield func(pubMessage) bool) {
		decoder := json.NewDecoder(transform.NewReader(s, unicode.BOMOverride(transform.Nop)))
		var batch pubMessage
		flush := func() (wanted bool) {
			wanted, batch.data = len(batch.data) == 0 || yield(batch), nil
			return wanted
		}
		for count := 1; ; count++ {
			values, err := nextValues(decoder)
			for _, value := range values {
				device, chosen := s.devices.Of(value)
				if !chosen {
					continue
				}
				if device != batch.device && !flush() {
					return
				}
				batch.device, batch.data = device, append(append(batch.data, value...), '\n')
				if full := s.live || len(batch.data) >= pubJSONBytes; full && !flush() {
					return
				}
			}
			if err == nil {
				continue
			}
			if wanted := flush(); wanted && !errors.Is(err, io.EOF) {
				yield(pubMessage{err: fault.Wrap(err, fault.FileMalformed, "%s: value %d is not JSON", s.name, count)})
			}
			return
		}
	}
}

// nextValues takes a list of objects apart, since it may not fit a message, or hold several devices.
func nextValues(decoder *json.Decoder) (values []json.RawMessage, err error) {
	var value json.RawMessage
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if value[0] != '[' || !bytes.Contains(value, []byte("{")) {
		return []json.RawMessage{value}, nil
	}
	err = json.Unmarshal(value, &values)
	return values, err
}
