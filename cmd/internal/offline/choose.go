package offline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file chooses the outputs to write, and the kind of sink for them.

func isEvents(t track) bool { return t.Type == pulse.Events }

// choose returns the tracks that were asked for, or else those that the destination most likely means.
func choose(all []track, to Destination, taps []string) (chosen []track, err error) {
	for _, name := range to.Ports {
		i := slices.IndexFunc(all, func(t track) bool { return t.Name == name })
		if i < 0 {
			return nil, fault.New(fault.UnknownName, "the model has no output %q; it has: %s", name, fault.Alternatives(name, trackNames(all)))
		}
		if !slices.Contains(trackNames(chosen), name) {
			chosen = append(chosen, all[i])
		}
	}
	kind := to.kind()
	if chosen != nil {
		return chosen, nil
	} else if kind == signal.JSONLines {
		return all, nil
	} else if to.captionKind(all) != "" {
		return preferring(all, isCaptions), nil
	}
	chosen = preferring(all, func(t track) bool { return !isEvents(t) })
	if kind != signal.NPZ {
		chosen = preferring(chosen, func(t track) bool { return slices.Contains(taps, t.Name) })
	}
	if kind == signal.WAV || kind == signal.Raw {
		chosen = preferring(chosen, func(t track) bool { return t.audio })
	}
	return chosen, nil
}

// preferring returns the tracks that are wanted, or all if none is.
func preferring(all []track, wanted func(track) bool) []track {
	if some := slices.DeleteFunc(slices.Clone(all), func(t track) bool { return !wanted(t) }); len(some) > 0 {
		return some
	}
	return all
}

func trackNames(tracks []track) []string {
	all := make([]string, len(tracks))
	for i, t := range tracks {
		all[i] = t.Name
	}
	return all
}

func makeOneTable(tracks []track) bool {
	events := slices.ContainsFunc(tracks, isEvents)
	return !slices.ContainsFunc(tracks, func(t track) bool { return isEvents(t) != events || (!events && !t.timedLike(tracks[0])) })
}

func (s *session) createSink(to Destination, tracks []track) (sink, error) {
	kind, captions := to.kind(), to.captionKind(tracks)
	if kind == "" && to.Path == "-" {
		kind = signal.JSONLines
		if makeOneTable(tracks) {
			kind = signal.CSV
		}
	}
	if err := checkKind(to, cmp.Or(captions, kind), tracks); err != nil {
		return nil, s.forAllInputs(err)
	}
	switch {
	case captions != "":
		return createSubtitles(to, captions)
	case kind == signal.JSONLines:
		return createLines(to, tracks)
	case kind == signal.CSV && isEvents(tracks[0]):
		return createEventTable(to, tracks)
	case kind == signal.CSV:
		return createRowTable(to, tracks)
	case kind == signal.NPZ || (kind == signal.NPY && (tracks[0].Axis != 0 || tracks[0].Type != pulse.Float32)):
		return createArrays(to.Path, kind, tracks)
	}
	return createSignal(to, tracks[0], s.Warn)
}

// checkKind refuses a kind of file that cannot hold the tracks.
func checkKind(to Destination, kind signal.Kind, tracks []track) error {
	listed := strings.Join(trackNames(tracks), ", ")
	isOneOf := func(kinds ...signal.Kind) bool { return slices.Contains(kinds, kind) }
	switch {
	case to.Sound.Rate+to.Sound.Channels > 0 && !isOneOf(signal.WAV, signal.Raw):
		return fault.New(fault.BadOption, "the rate and channels of --encoding are for .wav and .raw files")
	case kind == signal.CSV && !makeOneTable(tracks):
		return fault.New(fault.BadOption, "the outputs %s differ in timing or kind, so they make no one table; choose with --port, or write .npz or .jsonl", listed)
	case isOneOf(signal.CSV, signal.JSONLines):
		return nil
	case !isOneOf(signal.NPZ, signal.NPY, signal.WAV, signal.Raw, subRip, webVTT, transcript):
		return fault.New(fault.BadOption, "cannot write %s; end its name in .wav, .raw, .csv, .jsonl, .npy, .npz, .srt or .vtt, or name one of those with --to", to.Path)
	case to.share != nil && kind != transcript:
		return fault.New(fault.BadOption, "a .%s file holds the output of one input; give -o a folder, as in -o out/ --to %[1]s", kind)
	case isOneOf(subRip, webVTT, transcript) && !slices.ContainsFunc(tracks, isCaptions):
		return fault.New(fault.BadOption, "a .%s file holds the captions of a speech recogniser, and there are none in %s; write .csv or .jsonl", kind, listed)
	case isOneOf(subRip, webVTT, transcript) && len(tracks) > 1:
		return fault.New(fault.BadOption, "a .%s file holds one output, and there are %s; choose with --port", kind, listed)
	case isOneOf(subRip, webVTT, transcript):
		return nil
	case slices.ContainsFunc(tracks, isEvents):
		return fault.New(fault.BadOption, "a .%s file cannot hold the events of %s; write .csv or .jsonl", kind, listed)
	case kind != signal.NPZ && len(tracks) > 1:
		return fault.New(fault.BadOption, "a .%s file holds one output, and there are %s; choose with --port, or write .npz", kind, listed)
	}
	return nil
}
