package stream

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
)

// loadState resumes the saved streams, and removes their file: after a crash it would be out of date.
func (s *loop) loadState() error {
	if s.StateFile == "" {
		return nil
	}
	// Better to learn now than at shutdown that the streams cannot be saved.
	probe, err := atomicfile.Create(s.StateFile)
	if err != nil {
		return err
	}
	probe.Abort()

	data, err := os.ReadFile(s.StateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fault.Wrap(err, fault.FileUnreadable, "cannot read the saved streams")
	}
	_, sessions, err := s.decodeSnapshot(data)
	if err != nil {
		return fault.Wrap(err, fault.BadSnapshot, "cannot resume from %s (remove it to start without its streams)", s.StateFile)
	}
	if err := os.Remove(s.StateFile); err != nil {
		return fault.Wrap(err, fault.CannotSave, "cannot remove the saved streams")
	}
	for _, restored := range sessions {
		e := s.newEntry(restored.ID)
		e.session = restored
		s.account(e, e.observeSession)
		s.touch(e, time.Now())
	}
	return nil
}

// saveState runs once the workers have stopped.
func (s *loop) saveState() error {
	if s.StateFile == "" || s.byAge.Len() == 0 {
		return nil
	}
	var saved savedStreams
	for at := s.byAge.Front(); at != nil; at = at.Next() {
		e := at.Value.(*entry)
		one, err := e.session.save(e.heard)
		if err != nil {
			return fault.Wrap(err, fault.CannotSave, "cannot save stream %q", e.id)
		}
		saved.Sessions = append(saved.Sessions, one)
	}
	data, err := s.encodeSnapshot(saved)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(s.StateFile, data)
}

// endUnsaved gives the streams their last outputs and their end, since no restart will resume them.
func (s *loop) endUnsaved() {
	r := s.newRunner(s.publish)
	for at := s.byAge.Front(); at != nil; at = at.Next() {
		r.end(at.Value.(*entry).session, endShutdown)
	}
}
