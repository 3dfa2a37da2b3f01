package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

const speller = `version: 1
inputs:
  features: {rate: 64, channels: 4}
stages:
  scores: {type: model, file: negate.onnx}
  tokens: {type: ctc, labels_file: tokens.txt, blank: -1}
  phrases: {type: phrases, file: lexicon, max_matches: 4096}
outputs: [tokens, phrases]
`

var letters = []string{"a", "é", "开", "<blank>"}

func spellerWith(phrases ...string) files {
	m := &onnxtest.Model{}
	m.Output("y", m.Op("Neg", nil, m.Input("x", 1, "T", len(letters))), 1, "T", len(letters))
	return files{
		"p.yaml": speller, "negate.onnx": string(m.Bytes()),
		"tokens.txt": strings.Join(letters, "\n"), "lexicon/ngram.txt": strings.Join(phrases, ",1\n") + ",1\n",
	}
}

// spellingCase returns a random lexicon and input, and the events that plain whole-sequence code finds.
func spellingCase(t *testing.T, r *rand.Rand) (*Pipeline, []float32, map[string][]pulse.Event) {
	var phrases []string
	for range 1 + r.IntN(20) {
		phrase := ""
		for range 1 + r.IntN(4) {
			phrase += letters[r.IntN(3)]
		}
		if !slices.Contains(phrases, phrase) {
			phrases = append(phrases, phrase)
		}
	}
	p := spellerWith(phrases...).mustLoad(t, Options{})
	slices.SortStableFunc(phrases, func(a, b string) int { return len(b) - len(a) })
	input, want, text, last := make([]float32, 4*400), map[string][]pulse.Event{}, "", -1
	for i := range input {
		input[i] = r.Float32()
	}
	for step := range len(input) / 4 {
		row := input[4*step:][:4]
		best := slices.Index(row, slices.Min(row))
		if event := (pulse.Event{Kind: "token", Label: letters[best], Step: int64(step), Time: float64(step) / 64, Score: -row[best]}); best != last && best != 3 {
			want["tokens"], text = append(want["tokens"], event), text+event.Label
			for _, phrase := range phrases {
				event.Kind, event.Label = "phrase", phrase
				if strings.HasSuffix(text, phrase) {
					want["phrases"] = append(want["phrases"], event)
				}
			}
		}
		last = best
	}
	require.NotEmpty(t, want["phrases"])
	return p, input, want
}

func TestTokensAndPhrasesEqualPlainCode(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		p, input, want := spellingCase(t, r)
		require.Equal(t, want, run(t, p, input, func() int { return 1 + r.IntN(40) }).events, "seed %d", seed)
		require.Equal(t, want, runRestoring(t, p, p, input, 7).events, "seed %d", seed)
	}
}

func TestTokensAndPhrasesOverNATS(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	p, input, want := spellingCase(t, r)
	server, err := embedded.Start(embedded.Options{})
	require.NoError(t, err)
	defer server.Stop()
	conn, err := server.Connect()
	require.NoError(t, err)
	defer conn.Close()

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	ready, done := make(chan struct{}), make(chan error, 1)
	defer func() {
		stop()
		assert.NoError(t, <-done)
	}()
	service, err := stream.NewService(p.Model, stream.Config{Inputs: p.Inputs, Hooks: stream.Hooks{Ready: func() { close(ready) }}})
	require.NoError(t, err)
	transport, err := natsio.NewTransport(conn, "", "")
	require.NoError(t, err)
	go func() { done <- service.Run(ctx, transport) }()
	<-ready
	reader, err := natsio.NewReader(ctx, conn, natsio.ReaderConfig{})
	require.NoError(t, err)
	defer reader.Close()

	for i := range 5 {
		producer, err := natsio.NewProducer(conn, natsio.ProducerConfig{Stream: fmt.Sprint("s", i)})
		require.NoError(t, err)
		for data := signal.AppendF32LE(nil, input); len(data) > 0; {
			n := min(1+r.IntN(200), len(data))
			require.NoError(t, producer.Send(ctx, data[:n]))
			data = data[n:]
		}
		require.NoError(t, producer.End(ctx))
		got := map[string][]pulse.Event{}
		for {
			reading, err := reader.Next(ctx)
			require.NoError(t, err)
			if reading.Status != nil {
				require.Equal(t, stream.End, reading.Status.Event, reading.Status.Reason)
				break
			}
			got[reading.Output] = append(got[reading.Output], *reading.Event)
		}
		assert.Equal(t, want, got)
	}
}

func TestMatchesPastTheCapAreAnnounced(t *testing.T) {
	p := spellerWith("a", "é", "aé").mustLoad(t, Options{Overrides: []string{"phrases.max_matches=2", "phrases.span=4"}})
	a, e := []float32{-1, 0, 0, 0}, []float32{0, -1, 0, 0}
	var told []string
	q, err := stream.NewSequencer(p.Model, stream.Config{Inputs: p.Inputs}, func(_ uint64, result stream.Result) {
		var said struct {
			Event, Label string
			Matches      int
		}
		require.NoError(t, json.Unmarshal(result.Data, &said))
		switch result.Output {
		case stream.StatusOutput:
			told = append(told, fmt.Sprintf("(%s %d)", said.Event, said.Matches))
		case "phrases":
			told = append(told, said.Label)
		}
	})
	require.NoError(t, err)
	for i, rows := range [][]float32{a, e, slices.Concat(a, e), a} {
		q.Apply(uint64(i+1), time.Unix(1, 0), stream.Message{Stream: "s", Data: signal.AppendF32LE(nil, rows), End: i == 3})
	}
	q.Run()
	assert.Equal(t, "a aé (capped 1) (capped 3) a (end 0)", strings.Join(told, " "))
}

func TestTheLexiconIsCheckedAndIsPartOfTheIdentity(t *testing.T) {
	_, err := spellerWith("aa", "ab").load(t, Options{})
	assert.ErrorIs(t, err, fault.Unspellable)
	assert.Regexp(t, `(?s)p.yaml:7:\d+: phrases.file: .*ngram.txt.*2`, err)
	assert.NotEqual(t, spellerWith("aa").mustLoad(t, Options{}).Model.Hash(), spellerWith("aé").mustLoad(t, Options{}).Model.Hash())
}
