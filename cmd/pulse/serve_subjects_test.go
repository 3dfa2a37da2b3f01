package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

const plant = "plant.*.*.vibration"

func inBothModes(t *testing.T, test func(t *testing.T, durable bool, serve func(args ...string) (*launched, string))) {
	for _, durable := range []bool{false, true} {
		t.Run(fmt.Sprint("durable=", durable), func(t *testing.T) {
			t.Parallel()
			mode := []string{"serve", "--listen=127.0.0.1:0", "--state", t.TempDir(), "--idle=1h", "--max-lag=0"}
			if durable {
				mode = append(mode[:5], "--durable", "--partitions=3", "--max-store=64MiB")
			}
			test(t, durable, func(args ...string) (*launched, string) {
				service := launch(t, nil, slices.Concat(mode, args)...)
				return service, service.stdout.await(t, `ready: .*<output> at ([^;\s]+)`)
			})
		})
	}
}

func s16(samples ...float32) []byte {
	data, _ := signal.AppendS16LE(nil, samples)
	return data
}

func TestAFleetOnMQTTAndWebSocketResumesUnderAPattern(t *testing.T) {
	inBothModes(t, func(t *testing.T, durable bool, serve func(...string) (*launched, string)) {
		model := halving(t, "half")
		ids := map[string]string{"line3/pump7": "line3.pump7", "line/3pump7": "line.3pump7", "süd/a4:cf:12:00:9b:01": "süd.a4:cf:12:00:9b:01", "x/10.0.0.7": "x.10//0//0//7"}
		for round, want := range []float32{0.25, 0.5} { // The second mean needs the state that the first left.
			service, _ := serve(model, "--in", plant, "--mqtt=127.0.0.1:0", "--websocket=127.0.0.1:0")
			conn := servicetest.Connect(t, service.stdout.await(t, `WebSocket at (ws://[\d.:]+)`))
			everyone := servicetest.Reader(t, conn, natsio.ReaderConfig{Durable: durable})
			device, topics := servicetest.MQTT(t, service.stdout.await(t, `MQTT at (mqtt://[\d.:]+)`)), make(chan string, 16)
			servicetest.Await(t, device.Subscribe("result/+/+/mean", 1, func(_ mqtt.Client, m mqtt.Message) { topics <- m.Topic() }))
			for topic, id := range ids {
				own := servicetest.Reader(t, conn, natsio.ReaderConfig{Stream: id, Durable: durable})
				servicetest.Await(t, device.Publish("plant/"+topic+"/vibration/battery", 1, false, "none of ours"))
				servicetest.Await(t, device.Publish("plant/"+topic+"/vibration", 1, false, s16(0.5)))
				for _, reader := range []*natsio.Reader{everyone, own} {
					got := servicetest.Next(t, reader)
					require.Equal(t, natsio.Reading{Stream: id, Output: "mean", Step: int64(round), Shape: []int{1}, Values: []float32{want}}, got)
				}
				own.Close()
				select {
				case got := <-topics:
					require.Equal(t, "result/"+topic+"/mean", got)
				case <-time.After(servicetest.Patience):
					t.Fatal("no result came over MQTT")
				}
			}
			everyone.Close()
			require.Zero(t, service.stop().status)
		}
	})
}

func TestPubAndSubServeSeveralInputsUnderAPattern(t *testing.T) {
	inBothModes(t, func(t *testing.T, durable bool, serve func(...string) (*launched, string)) {
		model := scratchFile(t, "pair.yaml", "version: 1\ninputs:\n  a: {rate: 1000}\n  b: {rate: 1000}\nstages:\n  both: {type: join, from: [a, b]}\noutputs: [both]\n")
		_, url := serve(model, halving(t, "half"), "--in", "site.*.dev.*", "--out", "pair", "--in", "site.*.mic.*", "--out", "half")
		mode := fmt.Sprint("--durable=", durable)
		sub := launchSub(t, url, "--out=pair", "--in=site.*.dev.*", "--until-end", mode)
		var pubs []*launched
		for input, value := range map[string]string{"a": "1", "b": "2"} {
			pubs = append(pubs, launchPub(t, nil, url, scratchFile(t, "x.csv", "x\n"+value+"\n"), "--in=site.*.dev.*", "--out=pair", "--id=north.7", "--input", input, mode))
		}
		for _, command := range append(pubs, sub) {
			require.Zero(t, command.wait().status, command.stderr.String())
		}
		require.Equal(t, "north.7 both 0 1 2\nnorth.7 status end: request\n", sub.stdout.String())
		require.Contains(t, launchPub(t, nil, url, shortWAV(t, 0), "--in=site.*.mic.*").wait().stderr, string(fault.BadStreamID))
	})
}

func TestAStandbyTakesOverUnderAPattern(t *testing.T) {
	url, model := servicetest.Server(t, embedded.Options{}).URL(), halving(t, "half")
	first, _ := launchServe(t, model, "--nats", url, "--in", plant)
	conn := servicetest.Connect(t, url)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	producer, err := natsio.NewProducer(conn, natsio.ProducerConfig{Prefix: plant, Stream: "line3.pump7"})
	require.NoError(t, err)
	require.NoError(t, producer.Send(t.Context(), s16(0.5)))
	require.Equal(t, []float32{0.25}, servicetest.Next(t, reader).Values)

	setting := &nats.Msg{Subject: "plant.line3.pump7.vibration", Header: nats.Header{"Pulse-Set": {"loud.threshold=0.4"}}}
	require.NoError(t, conn.PublishMsg(setting))
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))

	second, _ := launchServe(t, model, "--nats", url, "--in", plant)
	require.Contains(t, second.stdout.String(), "stands by")
	require.Zero(t, first.stop().status)
	require.NoError(t, producer.Send(t.Context(), s16(0.5)))
	require.Equal(t, []float32{0.5}, servicetest.Next(t, reader).Values)
	require.Equal(t, "loud", servicetest.Next(t, reader).Output, "its own threshold has moved with it")
}

func TestAChangedInLeavesWhatWasStored(t *testing.T) {
	model, state := halving(t, "half"), t.TempDir()
	for _, in := range []string{"signal", plant} {
		service, _ := launchServe(t, model, "--state", state, "--in", in)
		require.Equal(t, in == plant, strings.Contains(service.stop().stderr, "another --in"))
	}
	require.FileExists(t, filepath.Join(state, "signal.streams"))

	store := []string{"serve", model, "--listen=127.0.0.1:0", "--durable", "--partitions=1", "--max-store=64MiB", "--state", t.TempDir()}
	service := launch(t, nil, store...)
	service.stdout.await(t, "ready")
	service.stop()
	refusal := launch(t, nil, append(store, "--in", plant)...).wait().stderr
	require.Contains(t, refusal, string(fault.OtherStore))
	require.Contains(t, refusal, store[len(store)-1]+"; for a new one, name another with --state")
}
