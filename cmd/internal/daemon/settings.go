package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// The file is read and compared, since times and notifications miss a change on some mounts.
	settingsInterval = 250 * time.Millisecond
	// A table must stay the same for so many looks, before it counts as written. One that lacks streams or
	// its last line break may only be waiting for the rest.
	settledLooks, doubtfulLooks = 1, 8
)

var errCutShort = fault.New(fault.FileTruncated, "its last line seems unfinished; if it is whole, end it with a line break")

// A settingsFile follows the table that --settings names.
type settingsFile struct {
	path, in string
	model    *pulse.Model
	log      *slog.Logger
	// stale says that the file does not hold the table in force.
	stale atomic.Bool

	// data and table are those in force.
	data  []byte
	table tuning.Table
}

func (o *Options) openSettings(all []*served) (err error) {
	if given := len(o.Settings); given > 0 && given != len(o.Pipelines) {
		return fault.New(fault.BadOption, "--settings is given %d times for %d models; give it once for each, and leave it empty for a model that has no table", given, len(o.Pipelines))
	}
	for i := range len(o.Settings) * o.partitions() {
		path := o.Settings[i/o.partitions()]
		if path == "" {
			continue
		}
		all[i].settings, err = openSettingsFile(path, all[i])
		if err != nil {
			return err
		}
		all[i].config.Settings = all[i].settings.table
	}
	return nil
}

func openSettingsFile(path string, s *served) (*settingsFile, error) {
	f := &settingsFile{path: path, in: s.In, model: s.Model, log: s.config.Logger.With("file", path)}
	data, err := tuning.ReadFile(path)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "%s", path)
	}
	file, err := f.parse(data)
	if err == nil {
		err = tuning.Check(f.model, file.Table)
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.BadOption, "%s", path)
	}
	f.adopt(data, file)
	s.metrics.Flag("pulse_settings_stale", "Whether the file of --settings was refused, so that an older table is in force.", f.stale.Load)
	return f, nil
}

func (f *settingsFile) parse(data []byte) (tuning.File, error) {
	file, err := tuning.Parse(data, f.model.Settings())
	for _, id := range slices.Sorted(maps.Keys(file.Table)) {
		if err := wire.CheckID(f.in, id); err != nil {
			return file, err
		}
	}
	return file, err
}

func (f *settingsFile) adopt(data []byte, file tuning.File) {
	f.data, f.table = data, file.Table
	if len(file.Ignored) > 0 {
		f.log.Warn("some columns of the settings name no setting, and are ignored", "columns", file.Ignored)
	}
	f.log.Info("the settings are in force", "streams", len(file.Table))
}

// watch gives each new table to set, until ctx ends.
func (f *settingsFile) watch(ctx context.Context, set func(context.Context, tuning.Table) error) {
	var (
		seen       = f.data
		unreadable bool
		looks, due int // since the file last changed, and when to act on it
	)
	for ticks := time.Tick(settingsInterval); ; looks++ {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		data, err := tuning.ReadFile(f.path)
		if !bytes.Equal(data, seen) || unreadable != (err != nil) {
			seen, unreadable, looks, due = data, err != nil, 0, settledLooks
		}
		if due == 0 || looks != due {
			continue
		}
		file, parseErr := f.parse(data)
		switch err = cmp.Or(err, parseErr); {
		case err != nil:
		case f.seemsCut(data, file):
			err = errCutShort
		case f.mayGoOn(data, file) && due < doubtfulLooks:
			due = doubtfulLooks
			continue
		default:
			err = set(ctx, file.Table)
		}
		f.report(err, data, file)
	}
}

func (f *settingsFile) report(err error, data []byte, file tuning.File) {
	taken := err == nil || errors.Is(err, fault.NoJetStream)
	f.stale.Store(!taken)
	switch {
	case err == nil:
		f.adopt(data, file)
	case taken: // The worker keeps trying, and is not ready meanwhile.
		f.data, f.table = data, file.Table
		f.log.Warn(fault.Text(err))
	default:
		f.log.Error("the changed settings are refused, and those before them stay in force", "error", err)
	}
}

// seemsCut reports whether a file has no last line break, and differs in two ways that a cut would explain.
// An editor may cause any one of them.
func (f *settingsFile) seemsCut(data []byte, file tuning.File) bool {
	before, known := f.table[file.Last]
	lostBreak, lostStreams, otherEnd := tuning.EndsInLineBreak(f.data), f.lacksStreams(file.Table), known && !maps.Equal(before, file.Table[file.Last])
	return !tuning.EndsInLineBreak(data) && (lostBreak && (lostStreams || otherEnd) || lostStreams && otherEnd)
}

// mayGoOn reports whether a file could be the start of one that is still being written.
func (f *settingsFile) mayGoOn(data []byte, file tuning.File) bool {
	sameEnd := maps.Equal(f.table[file.Last], file.Table[file.Last])
	return f.lacksStreams(file.Table) || !tuning.EndsInLineBreak(data) && (tuning.EndsInLineBreak(f.data) || !sameEnd)
}

func (f *settingsFile) lacksStreams(table tuning.Table) bool {
	for id := range f.table {
		if table[id] == nil {
			return true
		}
	}
	return false
}
