package daemon

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	stateExtension = ".streams"
	// mqttStoreBytes bounds JetStream in core mode, where it holds only MQTT's sessions and retained messages.
	mqttStoreBytes = 1 << 30
	settleTimeout  = 30 * time.Second
)

func (o *Options) embeddedOptions() embedded.Options {
	options := embedded.Options{
		Listen: o.Listen, MQTT: o.MQTT, WebSocket: o.WebSocket, Origins: o.Origins, Auth: o.Auth, AllowAnonymous: o.AllowAnonymous, Log: o.Log,
	}
	switch {
	case o.Durable:
		options.StoreDir, options.Relay = cmp.Or(o.StateDir, DefaultStore), true
	case o.MQTT != "":
		options.StoreBytes = mqttStoreBytes
		if o.StateDir != "" {
			options.StoreDir = filepath.Join(o.StateDir, "mqtt")
		}
	}
	return options
}

// settle returns once the input logs have stored all that the server had passed to them. A log takes messages
// in order, so it is enough to hear it refuse one more.
func settle(conn *nats.Conn, all []*served) error {
	for _, s := range all {
		if err := s.problem(); errors.Is(err, fault.StoreFull) {
			return err
		}
		probe := &nats.Msg{Subject: wire.StoreFor(s.Out).Tick(), Header: nats.Header{jetstream.ExpectedStreamHeader: {"none"}}}
		answer, err := conn.RequestMsg(probe, settleTimeout)
		if err != nil {
			return err
		}
		if answer.Header.Get("Status") != "" { // Its queue is overflowing.
			return fault.StoreFull
		}
	}
	return nil
}

func describeServer(server *embedded.Server) string {
	text := server.URL()
	if url := server.MQTTURL(); url != "" {
		text += "; MQTT at " + url
	}
	if url := server.WebSocketURL(); url != "" {
		text += "; WebSocket at " + url
	}
	return text
}

// stateFile writes a wildcard as '+', since Windows has no '*' in a file's name.
func (o *Options) stateFile(in string) string {
	return filepath.Join(o.StateDir, strings.NewReplacer("*", "+", "/", "~").Replace(in)+stateExtension)
}

// warnOfOtherStates tells of saved streams that no pipeline resumes, as after a change of --in.
func (o *Options) warnOfOtherStates() {
	entries, _ := os.ReadDir(o.StateDir) // Each pipeline reports a folder that it cannot use.
	ins := o.servedIns()
	for _, entry := range entries {
		file := filepath.Join(o.StateDir, entry.Name())
		if filepath.Ext(file) == stateExtension && !slices.ContainsFunc(ins, func(in string) bool { return o.stateFile(in) == file }) {
			o.Log.Warn("streams that were saved under another --in or --partitions are kept, and not resumed; if only --in differs, stop and rename their file to resume them",
				"file", file, "to", o.stateFile(ins[0]))
		}
	}
}
