package stream_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// A handLog feeds a sequencer entries, at times that the test sets.
type handLog struct {
	*stream.Sequencer
	t     *testing.T
	place uint64
	now   time.Time
	transcripts
}

func newHandLog(t *testing.T, model *pulse.Model, config stream.Config) *handLog {
	l := &handLog{t: t, now: time.Unix(1e9, 0), transcripts: transcripts{}}
	l.moveTo(model, config)
	return l
}

// moveTo carries any streams over to a new sequencer.
func (l *handLog) moveTo(model *pulse.Model, config stream.Config) {
	next, err := stream.NewSequencer(model, config, func(_ uint64, result stream.Result) { l.of(result.Stream).add(l.t, result) })
	require.NoError(l.t, err)
	if l.Sequencer != nil {
		snapshot, err := l.Snapshot()
		require.NoError(l.t, err)
		require.NoError(l.t, next.Restore(snapshot))
	}
	l.Sequencer = next
}

func (l *handLog) send(id string, messages ...stream.Message) {
	for _, m := range messages {
		m.Stream = id
		l.place++
		l.Apply(l.place, l.now, m)
	}
}

func (l *handLog) change(terms stream.Terms) error {
	l.place++
	return l.Change(l.place, l.now, terms)
}

func (l *handLog) tickAfter(silence time.Duration) {
	l.now, l.place = l.now.Add(silence), l.place+1
	l.Tick(l.place, l.now)
}

func (l *handLog) told(id string) string {
	l.Run()
	return l.of(id).String()
}

func TestAChangeOfTermsKeepsOpenStreamsAndOutlastsASnapshot(t *testing.T) {
	l := newHandLog(t, alarm(t, 5), stream.Config{})
	l.send("a", from(0, 6))
	l.send("b", from(0, 1))
	terms := stream.Terms{
		Settings: alarm(t, 8).Settings(), Limits: stream.Limits{Streams: 1},
		Inputs: []stream.Input{{NonFinite: stream.ZeroNonFinite, FillGaps: 1}},
	}
	require.NoError(t, l.change(terms))
	assert.True(t, l.Terms().Equal(terms))
	l.send("a", from(1, 6, nan))
	l.send("c", from(0, 1))

	l.moveTo(alarm(t, 2), stream.Config{Limits: stream.Limits{Streams: 9}})
	assert.True(t, l.Terms().Equal(terms), "the log decides, not the worker")
	l.send("a", ending(from(4, 6, 9)))
	l.send("b", ending(from(1, 2)))
	l.tickAfter(time.Second)
	assert.Equal(t, "[6 12 18] start@0 end@0.1 gap filled [24 30 39] start@0.5 end@0.6 end request", l.told("a"))
	assert.Equal(t, "[1 3] end request", l.told("b"))
	assert.Equal(t, "refused running.streams", l.told("c"))
}

func TestTermsThatAreRefusedChangeNothing(t *testing.T) {
	l := newHandLog(t, alarm(t, 5), stream.Config{})
	before := l.Terms()
	assert.Error(t, l.change(stream.Terms{Settings: pulse.Settings{"nobody.threshold": "1"}, Limits: stream.Limits{Streams: 1}}))
	for _, terms := range []stream.Terms{{Limits: stream.Limits{Streams: -1}}, {Hole: -1}, {Inputs: make([]stream.Input, 2)}, {Inputs: []stream.Input{{FillGaps: -1}}}} {
		assert.ErrorIs(t, l.change(terms), fault.BadOption)
		assert.False(t, before.Equal(terms))
	}
	assert.Equal(t, before, l.Terms())
}

func TestAnotherModelKeepsTheLoggedLimits(t *testing.T) {
	l := newHandLog(t, alarm(t, 5), stream.Config{})
	require.NoError(t, l.change(stream.Terms{Limits: stream.Limits{Streams: 1}}))
	l.send("a", from(0, 7))
	l.moveTo(servicetest.Sum(1), stream.Config{})
	l.moveTo(servicetest.Sum(1, 1), stream.Config{})
	l.send("b", from(0, 1))
	l.send("a", ending(from(1, 2)))
	assert.Equal(t, "[7] start@0 end@0.1 gap [2] end request", l.told("a"))
	assert.Equal(t, "refused running.streams", l.told("b"))
}

func TestAHoleInTheLogIsNoSilence(t *testing.T) {
	model, config := alarm(t, 5), stream.Config{}
	l := newHandLog(t, model, config)
	require.NoError(t, l.change(stream.Terms{Limits: stream.Limits{Idle: 30 * time.Second}, Hole: 3 * time.Second}))
	l.send("a", from(0, 1), from(0, 1))
	l.tickAfter(35 * time.Second)
	l.moveTo(model, config)
	l.send("a", from(0, 1), from(1, 7))
	assert.Equal(t, "[1 8] start@0.1", l.told("a"))

	began := l.now
	for due, open := l.Deadline(); open; due, open = l.Deadline() {
		l.tickAfter(due.Sub(l.now))
	}
	assert.Equal(t, 30*time.Second, l.now.Sub(began))
	assert.Equal(t, "[1 8] start@0.1 end@0.2 end idle", l.told("a"))
}

func TestASilentSensorIsKeptWhileThereIsRoom(t *testing.T) {
	l := newHandLog(t, alarm(t, 5), stream.Config{Limits: stream.Limits{Streams: 2}})
	l.send("a", from(0, 7))
	l.send("b", from(0, 7))
	_, due := l.Deadline()
	assert.False(t, due)
	l.tickAfter(24 * time.Hour)
	l.send("b", from(1, 7))
	l.send("c", from(0, 1))
	l.send("d", from(0, 1))
	assert.Equal(t, "[7] start@0 end@0.1 end evicted", l.told("a"))
	assert.Equal(t, "[7 14] start@0", l.told("b"))
	assert.Equal(t, "[1]", l.told("c"))
	assert.Equal(t, "refused running.streams", l.told("d"), "no stream is silent")

	require.NoError(t, l.change(stream.Terms{Limits: stream.Limits{Idle: time.Minute}}))
	l.tickAfter(time.Minute)
	assert.Equal(t, "[7 14] start@0 end@0.2 end idle", l.told("b"))
}

func TestProgressRestartsTheTimeOfRepeats(t *testing.T) {
	l := newHandLog(t, alarm(t, 5), stream.Config{})
	for row := range int64(3) {
		l.send("retries", from(row, 1))
		l.send("reboots", from(0, 1))
		l.tickAfter(time.Minute)
		l.send("retries", from(row, 1))
	}
	assert.Equal(t, "[1 2 3]", l.told("retries"))
	assert.Equal(t, "[1] end restart [1]", l.told("reboots"))
}

func TestAnOverruledStreamClosesWhatItsReadersSawOpen(t *testing.T) {
	model := alarm(t, 5)
	l := newHandLog(t, model, stream.Config{})
	for _, id := range []string{"still-open", "closed", "forgotten"} {
		l.send(id, from(0, 7))
	}
	l.moveTo(model, stream.Config{})
	l.send("still-open", from(1, 7))
	l.send("opened", from(0, 1, 1, 1))
	l.Run()

	stored := func(id, kind string, time float64) []stream.Result {
		data, err := json.Marshal(pulse.Event{Kind: kind, Label: "hot", Step: int64(10 * time), Time: time})
		require.NoError(t, err)
		result := stream.Result{Stream: id, Output: "alarm", Data: data, Total: l.of(id).total, HasTotal: true}
		l.of(id).add(t, result)
		return []stream.Result{result}
	}
	stream.Overrule(l.Sequencer, "still-open", nil)
	stream.Overrule(l.Sequencer, "closed", stored("closed", "end", 0.1))
	stream.Overrule(l.Sequencer, "opened", stored("opened", "start", 0.2))
	stream.Forget(l.Sequencer, "forgotten")
	for _, id := range []string{"still-open", "closed", "opened", "forgotten"} {
		l.send(id, stream.Message{End: true})
	}
	assert.Equal(t, "[7 14] start@0 end@0.2 gap end request", l.told("still-open"))
	assert.Equal(t, "[7] start@0 end@0.1 gap end request", l.told("closed"))
	assert.Equal(t, "[1 2 3] start@0.2 end@0.2 gap end request", l.told("opened"))
	assert.Equal(t, "[7] start@0", l.told("forgotten"))
}
