package stream_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

// recogniser hears the words A, B and C in the readings 1, 2 and 3, at 10 Hz. Like a real one, it needs
// the two readings that follow, or the end of the input.
func recogniser(t *testing.T) *pulse.Model {
	return compiled(t, func(g *pulse.Graph) {
		in := g.Source("in", mono)
		ahead := in.Then(tensor.Pad(0, pulse.Sizes(0)[0], pulse.Sizes(2)[0], tensor.PadConstant)).Then(tensor.Slice(0, 2, 1<<31-1, 1))
		heard := in.Then(tensor.Add(), ahead.Then(tensor.Mul(), g.Scalar(0)))
		scores := heard.Then(tensor.Sub(), g.Const(pulse.Floats([]float32{0, 1, 2, 3}))).Then(tensor.Elementwise("Abs")).Then(tensor.Elementwise("Neg"))
		tokens := scores.Then(decision.CTCTokens(decision.TimeBase{Rate: 10}, []string{"<blk>", "▁A", "▁B", "▁C"}, 0))
		g.Output("heard", heard)
		g.Output("captions", tokens.Then(decision.Captions(10, decision.CaptionRule{Silence: 1.2, MaxDuration: 20})))
	})
}

// said tells each id's finals and statuses, as in "[{A 0 0.1}] gap end request", and counts its rows.
type said struct {
	t     *testing.T
	words map[string][]string
	rows  map[string]int
}

func newSaid(t *testing.T) *said { return &said{t, map[string][]string{}, map[string]int{}} }

func (s *said) add(result stream.Result) error {
	var event pulse.Event
	var status stream.Status
	switch id := result.Stream; {
	case result.Rows > 0:
		s.rows[id] += result.Rows
	case result.Output == stream.StatusOutput:
		assert.NoError(s.t, json.Unmarshal(result.Data, &status))
		var brief servicetest.Story
		brief.AddStatus(status)
		s.words[id] = append(s.words[id], brief.String())
	default:
		assert.NoError(s.t, json.Unmarshal(result.Data, &event))
		if event.Kind == "final" && event.Words == (pulse.Words{}) {
			s.words[id] = append(s.words[id], fmt.Sprintf("%q", event.Label))
		} else if event.Kind == "final" {
			s.words[id] = append(s.words[id], event.Words.String())
		}
	}
	return nil
}

func (s *said) by(id string) string { return strings.Join(s.words[id], " ") }

func (s *said) await(at *site, id, want string) {
	s.t.Helper()
	for len(s.by(id)) < len(want) {
		msg, err := at.results.NextMsg(servicetest.Patience)
		require.NoError(s.t, err, "%s: %s", id, s.by(id))
		result, _, err := wire.DecodeResult("result", msg)
		require.NoError(s.t, err)
		_ = s.add(result)
	}
	require.Equal(s.t, want, s.by(id), id)
}

const saidAB = "[{A 0 0.1} {B 0.2 0.3}]"

func TestTheLastWordsSurviveEveryEnd(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.serve(recogniser(t), stream.Config{})
		heard, ab := newSaid(t), from(0, 1, 0, 2)
		for id, p := range map[string]play{
			"hang-up": gives(saidAB+" end request", ending(ab)),
			"gap":     gives(saidAB+" gap [{C 5.1 5.2}] end request", ab, ending(from(50, 0, 3))),
			"failure": gives(saidAB+" error input.non_finite [{C 0.4 0.5}] end request", ab, from(3, nan), ending(from(4, 3))),
			"reboot":  gives(saidAB+" end restart [{C 0 0.1}] end request", ab, ending(from(0, 3))),
			"start":   gives(saidAB+" end request [{C 0 0.1}] end request", ab, starting(ending(plain(3)))),
		} {
			s.send(id, p.messages...)
			heard.await(s, id, p.want)
		}
		assert.Equal(t, 1+2, heard.rows["gap"], "no rows stand for the input that the gap took")
	})
}

func TestTheLastWordsSurviveAnIdleEnd(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.serve(recogniser(t), stream.Config{Limits: stream.Limits{Idle: 50 * time.Millisecond}})
		heard := newSaid(t)
		s.send("a", from(0, 1, 0, 2))
		heard.await(s, "a", saidAB+" end idle")
		s.send("a", ending(from(3, 3)))
		heard.await(s, "a", saidAB+" end idle gap [{C 0.3 0.4}] end request")
	})
}

func called(id string, m stream.Message) stream.Message {
	m.Stream = id
	return m
}

// listen serves the messages, with a minute after each, and stops.
func (s *said) listen(model *pulse.Model, config stream.Config, beforeStop func(), messages ...stream.Message) {
	config.Workers = 1
	service := servicetest.Serve(s.t, model, config)
	service.Watch = s.add
	for _, m := range messages {
		service.Deliver(m)
		time.Sleep(time.Minute)
	}
	if beforeStop != nil {
		beforeStop()
	}
	service.Stop()
}

func TestTheLastWordsSurviveAnEvictionAndAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heard := newSaid(t)
		heard.listen(recogniser(t), stream.Config{Limits: stream.Limits{Streams: 1}}, nil, called("a", from(0, 1, 0, 2)), called("b", from(0, 1, 0, 2)))
		assert.Equal(t, saidAB+" end evicted", heard.by("a"))
		assert.Equal(t, saidAB+" end shutdown", heard.by("b"))
	})
}

func TestAnOpenUtteranceOutlastsItsService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, config := recogniser(t), stream.Config{StateFile: stateFile(t)}
		var checkpoint []byte
		newSaid(t).listen(model, config, func() { checkpoint, _ = os.ReadFile(config.StateFile) }, called("a", from(0, 1, 0, 2)))
		stopped, err := os.ReadFile(config.StateFile)
		require.NoError(t, err)
		for name, c := range map[string]struct {
			saved []byte
			model *pulse.Model
			next  stream.Message
			want  string
		}{
			"a restart":   {stopped, model, from(3, 3), "[{A 0 0.1} {B 0.2 0.3} {C 0.3 0.4}] end request"},
			"a crash":     {checkpoint, model, from(9, 3), saidAB + " gap [{C 0.9 1}] end request"},
			"a new model": {stopped, servicetest.Sum(1), from(3, 3), "[{A 0 0.1}] gap end request"},
		} {
			require.NoError(t, os.WriteFile(config.StateFile, c.saved, 0o600))
			heard := newSaid(t)
			heard.listen(c.model, config, nil, called("a", ending(c.next)))
			assert.Equal(t, c.want, heard.by("a"), name)
		}
	})
}

func TestAFinalIsSavedAtOnceSoThatACrashDoesNotRepeatIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, config := recogniser(t), stream.Config{StateFile: stateFile(t), Checkpoint: time.Hour}
		heard := newSaid(t)
		var checkpoint []byte
		heard.listen(model, config, func() { checkpoint, _ = os.ReadFile(config.StateFile) },
			called("a", from(0, 1, 0, 0)), called("a", from(3, make([]float32, 15)...)))
		require.NoError(t, os.WriteFile(config.StateFile, checkpoint, 0o600))
		heard.listen(model, config, nil, called("a", ending(from(30, 3))))
		assert.Equal(t, "[{A 0 0.1}] gap [{C 3 3.1}] end request", heard.by("a"))
	})
}

func TestAnOverruledStreamFinishesTheCaptionThatItsReadersSaw(t *testing.T) {
	heard := newSaid(t)
	q, err := stream.NewSequencer(recogniser(t), stream.Config{}, func(_ uint64, result stream.Result) { _ = heard.add(result) })
	require.NoError(t, err)
	for id, c := range map[string]struct {
		stored []string
		want   string
	}{
		"same":     {[]string{"partial A"}, "[{A 0 0.1}] gap end request"},
		"other":    {[]string{"partial B", "partial B C"}, `"B C" gap end request`},
		"finished": {[]string{"partial B", "final B C"}, "gap end request"},
	} {
		q.Apply(1, time.Now(), called(id, from(0, 1, 0, 0)))
		var results []stream.Result
		for _, text := range c.stored {
			kind, label, _ := strings.Cut(text, " ")
			results = append(results, stream.Result{Stream: id, Output: "captions", Data: fmt.Appendf(nil, `{"event":%q,"label":%q}`, kind, label)})
		}
		stream.Overrule(q, id, results)
		q.Apply(1, time.Now(), called(id, stream.Message{End: true}))
		assert.Equal(t, c.want, heard.by(id), id)
	}
}
