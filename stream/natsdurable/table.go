package natsdurable

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
)

// A tablePiece is an entry of the input log that replaces a partition's settings for the ids from From up
// to To, or to the last if that is empty. Each stands alone, so those of two workers may mingle.
type tablePiece struct {
	// Family is that of the engines whose model the settings are for.
	Family   string
	From, To string
	Rows     tuning.Table
}

func (p *tablePiece) applyTo(table tuning.Table) tuning.Table {
	changed := tuning.Table{}
	for id, row := range table {
		if id < p.From || p.To != "" && id >= p.To {
			changed[id] = row
		}
	}
	maps.Copy(changed, p.Rows)
	return changed
}

// ownTable is a worker's table of settings, on its way into the log.
type ownTable struct {
	logging sync.Mutex // Held while the table is written, so that an older one never follows a newer.
	logged  bool

	mu    sync.Mutex
	rows  tuning.Table
	store *store // nil while none is open
}

func (t *ownTable) get() (tuning.Table, *store) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rows, t.store
}

func (t *ownTable) useStore(s *store) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store = s
}

// logAgain is for a store that has lost what was logged.
func (t *ownTable) logAgain() {
	t.logging.Lock()
	defer t.logging.Unlock()
	t.logged = false
}

// SetSettings replaces Config.Stream.Settings, for all workers and from the input that is stored after it
// returns. A table that is refused changes nothing. If the log does not take it, the worker keeps trying.
func (w *Worker) SetSettings(ctx context.Context, table map[string]pulse.Settings) error {
	if err := tuning.Check(w.model, table); err != nil {
		return err
	}
	t, rows := &w.table, tuning.Clone(table)
	t.logging.Lock()
	t.mu.Lock()
	t.rows, t.logged = rows, false
	t.mu.Unlock()
	t.logging.Unlock()
	if err := w.logTable(ctx); err != nil {
		return fault.New(fault.NoJetStream, "the settings are yet to be stored: %s", fault.Text(w.explain(err, "the input log takes nothing")))
	}
	return nil
}

// logTable appends the worker's table to the log, unless that is done. The state stream keeps the latest, for
// an owner that cannot get it from there.
func (w *Worker) logTable(ctx context.Context) error {
	t := &w.table
	t.logging.Lock()
	defer t.logging.Unlock()
	rows, s := t.get()
	if t.logged || s == nil {
		return nil
	}
	if len(rows) == 0 {
		if first, err := s.storedPiece(ctx, 0, 0); first == nil { // No table has been logged, so none needs clearing.
			t.logged = err == nil
			return err
		}
	}
	for partition, part := range s.splitTable(rows) {
		for i, piece := range cutTable(part, w.engine.family(), s.settings.Payload) {
			data, _ := json.Marshal(piece) // It holds only text.
			for _, subject := range []string{s.subject("state", partition, "table", strconv.Itoa(i)), s.subject("in", partition, "table")} {
				if _, err := s.js.Publish(ctx, subject, data); err != nil {
					return err
				}
			}
		}
	}
	err := s.markLogs(ctx)
	t.logged = err == nil
	return err
}

// splitTable returns each partition's rows.
func (s *store) splitTable(table tuning.Table) []tuning.Table {
	parts := make([]tuning.Table, s.settings.Partitions)
	for id, row := range table {
		partition := s.partitionOf(id)
		if parts[partition] == nil {
			parts[partition] = tuning.Table{}
		}
		parts[partition][id] = row
	}
	return parts
}

// cutTable returns pieces that cover all ids, and each fit a message with room to spare.
func cutTable(table tuning.Table, family string, payload int) []tablePiece {
	pieces, size := []tablePiece{{Family: family, Rows: tuning.Table{}}}, 0
	for _, id := range slices.Sorted(maps.Keys(table)) {
		row, _ := json.Marshal(tuning.Table{id: table[id]}) // It holds only text.
		if size > 0 && size+len(row) > payload/2 {
			pieces[len(pieces)-1].To = id
			pieces, size = append(pieces, tablePiece{Family: family, From: id, Rows: tuning.Table{}}), 0
		}
		pieces[len(pieces)-1].Rows[id], size = table[id], size+len(row)
	}
	return pieces
}

// storedPiece returns nil if there is no such piece.
func (s *store) storedPiece(ctx context.Context, partition, index int) (*tablePiece, error) {
	msg, err := s.state.GetLastMsgForSubject(ctx, s.subject("state", partition, "table", strconv.Itoa(index)))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	piece := new(tablePiece)
	return piece, json.Unmarshal(msg.Data, piece)
}

// latestTable lays the partition's latest pieces over a table.
func (o *owner) latestTable(table tuning.Table) (tuning.Table, error) {
	for index := 0; ; index++ {
		piece, err := o.store.storedPiece(o.ctx, o.partition, index)
		if err != nil || piece == nil || piece.Family != o.worker.engine.family() {
			return table, err
		}
		table = piece.applyTo(table)
		if piece.To == "" {
			return table, nil
		}
	}
}

func (o *owner) applyTablePiece(data []byte) {
	var piece tablePiece
	terms, err := o.sequencer.Terms(), json.Unmarshal(data, &piece)
	if err == nil && piece.Family == o.worker.engine.family() {
		terms.Table = piece.applyTo(terms.Table)
	}
	if err := errors.Join(err, o.sequencer.Change(o.at.Sequence, o.at.Time, terms)); err != nil {
		o.log.Warn("settings in the log cannot be applied", "error", err)
	}
}
