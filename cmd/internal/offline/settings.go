package offline

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/tuning"
)

// readSettings reads the job's table, if it has one.
func (s *session) readSettings() (err error) {
	if s.Settings != "" {
		s.table, err = s.shelf.settings(s.parseSettings)
	}
	return s.forAllInputs(err)
}

func (s *session) parseSettings() (map[string]pulse.Settings, error) {
	var file tuning.File
	data, err := tuning.ReadFile(s.Settings)
	if err == nil {
		file, err = tuning.Parse(data, s.Pipeline.Model.Settings())
	}
	if err == nil {
		err = tuning.Check(s.Pipeline.Model, file.Table)
	}
	if err == nil && len(file.Ignored) > 0 {
		s.Warn(fmt.Sprintf("%s: the columns %q name no setting, and are ignored", s.Settings, file.Ignored))
	}
	return file.Table, fault.Wrap(err, fault.BadOption, "%s", s.Settings)
}

// rowOf returns a name's settings, or nil. An accent may be a character of its own, as in a Mac's file names.
func (s *session) rowOf(name string) pulse.Settings { return s.table[norm.NFC.String(name)] }

// tune puts a device's stream under its row of the table. A file that names no device takes the row of its own name.
func (s *session) tune(feeder *feed.Feeder, device string) error {
	row := s.rowOf(device)
	if device == "" && s.table != nil && (s.log == nil || s.log.log.Device == "") {
		name := strings.TrimSuffix(filepath.Base(s.Input), filepath.Ext(s.Input))
		row = s.rowOf(name)
		if row == nil {
			return fault.New(fault.UnknownName, "%s has no row for %q; give the input a column of devices, or the table a row with the file's name", s.Settings, name)
		}
	}
	if row == nil {
		return nil
	}
	tuned, err := s.Pipeline.Model.Tune(row)
	if err != nil {
		return err
	}
	return feeder.Tune(tuned)
}

// warnOfUnusedTable catches ids that are spelt otherwise than the file's devices.
func (s *session) warnOfUnusedTable(devices []*device) {
	if s.table == nil || s.log.log.Device == "" || len(devices) == 0 {
		return
	}
	unused := maps.Clone(s.table)
	for _, d := range devices {
		delete(unused, norm.NFC.String(d.name))
	}
	if len(unused) == len(s.table) {
		s.Warn(fmt.Sprintf("%s has a row for none of the devices, such as %.64q", s.Settings, devices[0].name))
		return
	}
	ids := map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(unused)) {
		ids[signal.LooseName(id)] = id
	}
	var missed []string
	for _, d := range devices {
		if s.rowOf(d.name) == nil && ids[signal.LooseName(d.name)] != "" {
			missed = append(missed, d.name)
		}
	}
	if len(missed) > 0 {
		s.Warn(fmt.Sprintf("%s: rows that are spelt otherwise than their devices are not used: %d, such as %.64q for %.64q",
			s.Settings, len(missed), ids[signal.LooseName(missed[0])], missed[0]))
	}
}
