package offline

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream/signal"
)

// loudest is more than sound overshoots its full scale by.
const loudest = 16

// signalSink streams one track as WAV, raw PCM or a time-major .npy file.
type signalSink struct {
	*signal.Writer
	warn func(string)
}

func createSignal(to Destination, t track, warn func(string)) (sink, error) {
	if t.Type != pulse.Float32 {
		return nil, fault.New(fault.BadOption, "output %q is %v, and no sound; write .npy, .npz, .csv or .jsonl", t.Name, t.Type)
	} else if to.kind() == signal.WAV && t.rate() == 0 {
		return nil, fault.New(fault.BadOption, "a WAV file needs a rate, and that of output %q is not known; state the input's with --input-rate", t.Name)
	}
	w, err := signal.Create(to.Path, signal.WriteOptions{Kind: to.kind(), Shape: t.Row, Rate: t.rate(), Encoding: to.Encoding})
	return signalSink{w, warn}, err
}

// write lets sound that overshoots be clipped, and refuses values that clipping would turn into noise.
func (s signalSink) write(out pulse.Output) error {
	before := s.Clipped()
	err := s.Write(out.Floats)
	if err != nil || s.Clipped() == before {
		return err
	}
	if at := slices.IndexFunc(out.Floats, func(v float32) bool { return !(max(v, -v) <= loudest) }); at >= 0 {
		return fault.New(fault.CannotSave, "the output has the value %v, and 16-bit sound holds ±1; keep it with --encoding f32le, or scale it in a pipeline", out.Floats[at])
	}
	return nil
}

func (s signalSink) Commit() error {
	if clipped := s.Clipped(); clipped > 0 {
		s.warn(fmt.Sprintf("%d samples did not fit in 16 bits, and were clipped; --encoding f32le keeps them", clipped))
	}
	return s.Writer.Commit()
}

func createArrays(path string, kind signal.Kind, tracks []track) (sink, error) {
	if kind == signal.NPY || slices.ContainsFunc(tracks, func(t track) bool { return t.Axis != 0 }) {
		held := &heldArrays{path: path, kind: kind, tracks: tracks}
		for _, t := range tracks {
			held.rows = append(held.rows, feed.Empty(t.Port))
		}
		return held, nil
	}
	w, err := signal.CreateNPZ(path)
	if err != nil {
		return nil, err
	}
	for _, t := range tracks {
		if err := w.Append(t.Name, narrowed(feed.Empty(t.Port), t.stored)); err != nil {
			w.Abort()
			return nil, err
		}
	}
	return streamedArrays{w, tracks}, nil
}

// streamedArrays writes time-major tracks to an .npz file, in constant memory.
type streamedArrays struct {
	*signal.NPZWriter
	tracks []track
}

func (s streamedArrays) write(out pulse.Output) error {
	t := s.tracks[out.Port]
	rows := &pulse.Tensor{Type: t.Type, Shape: slices.Concat([]int{out.Rows}, t.Row), Floats: out.Floats, Ints: out.Ints}
	return s.Append(t.Name, narrowed(rows, t.stored))
}

// heldArrays keeps tracks in memory until the end, since time is not the first axis of all of them.
type heldArrays struct {
	path   string
	kind   signal.Kind
	tracks []track
	rows   []*pulse.Tensor
}

func (h *heldArrays) write(out pulse.Output) error {
	feed.Append(h.rows[out.Port], out)
	return nil
}

func (h *heldArrays) Commit() error {
	arrays := map[string]*pulse.Tensor{}
	for i, t := range h.tracks {
		arrays[t.Name] = narrowed(feed.OwnLayout(h.rows[i], t.Axis), t.stored)
	}
	if h.kind == signal.NPY {
		return signal.WriteNPY(h.path, arrays[h.tracks[0].Name])
	}
	return signal.WriteNPZ(h.path, arrays)
}

func (h *heldArrays) Abort() {}
