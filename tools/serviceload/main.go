// Command serviceload is the NATS server and the load with which bench/peers races builds of `pulse serve`,
// so that they differ in nothing but the service. It answers each line of JSON on its input with one on its output.
//
//	serviceload [-durable] PULSE MODEL RECORDING
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"os"
	"os/exec"
	ossignal "os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/bench"
	"github.com/pulsed/pulsed/bench/natsload"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

func main() {
	durable := flag.Bool("durable", false, "serve in durable mode")
	flag.Parse()
	if flag.NArg() != 3 {
		log.Fatal("usage: serviceload [-durable] PULSE MODEL RECORDING")
	}
	// The server and the load stand in for other machines, so they must not crowd the service out.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/2, 1))
	debug.SetGCPercent(800)
	ossignal.Ignore(os.Interrupt) // It ends with its input, and so always removes its store.
	if err := run(flag.Arg(0), flag.Arg(1), flag.Arg(2), *durable); err != nil {
		log.Fatal(err)
	}
}

func run(binary, model, recording string, durable bool) error {
	source, err := readSource(model, recording)
	if err != nil {
		return err
	}
	var options embedded.Options
	arguments := []string{"serve", model}
	if durable {
		arguments = append(arguments, "--durable")
		options.StoreDir, err = os.MkdirTemp("", "serviceload")
		if err != nil {
			return err
		}
		defer os.RemoveAll(options.StoreDir)
	}
	server, err := embedded.Start(options)
	if err != nil {
		return err
	}
	defer server.Stop()
	command := exec.Command(binary, append(arguments, "--nats", server.URL())...)
	logs, err := command.StderrPipe()
	if err != nil {
		return err
	}
	go showWarnings(logs)
	service, err := natsload.Start(command)
	if err != nil {
		return err
	}
	defer service.Stop()
	r := rig{natsload.Load{Source: source, URL: server.URL(), Acknowledged: durable}, service}
	return r.serve(os.Stdin, os.Stdout)
}

func showWarnings(logs io.Reader) {
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if !strings.Contains(lines.Text(), "level=INFO") {
			log.Print(lines.Text())
		}
	}
}

// readSource cuts a recording into a chunk for each hop. The model's first output is timed.
func readSource(model, recording string) (source natsload.Source, err error) {
	p, err := pipeline.Load(context.Background(), model, pipeline.Options{})
	if err != nil {
		return source, err
	}
	sound, err := bench.ReadSignal(p, recording)
	if err != nil {
		return source, err
	}
	hop, samples := p.Model.Hop(), sound[0].Floats
	source = natsload.Source{Rows: hop, Output: p.Model.Outputs()[0], Period: time.Duration(hop) * time.Second / time.Duration(p.Inputs[0].Rate)}
	for chunk := range slices.Chunk(samples[:len(samples)/hop*hop], hop) {
		data, _ := signal.AppendS16LE(nil, chunk)
		source.Chunks = append(source.Chunks, data)
	}
	return source, nil
}

type rig struct {
	load    natsload.Load
	service *natsload.Process
}

type request struct {
	Task string
	// Rows is how many the task "outputs" returns.
	Rows int
	// A "trial" plays Streams for Duration, and holds if its p99 is under Limit. With GiveUp it ends once it cannot.
	Streams         int
	Duration, Limit time.Duration
	GiveUp          bool
}

func (r rig) serve(in io.Reader, out io.Writer) error {
	for requests := json.NewDecoder(in); requests.More(); {
		var asked request
		if err := requests.Decode(&asked); err != nil {
			return err
		}
		answer, err := r.answer(asked)
		if err = cmp.Or(r.service.Err(), err); err != nil {
			answer = map[string]string{"error": err.Error()}
		}
		if err := json.NewEncoder(out).Encode(answer); err != nil {
			return err
		}
	}
	return nil
}

func (r rig) answer(asked request) (any, error) {
	switch asked.Task {
	case "outputs":
		return r.outputs(asked.Rows)
	case "trial":
		return r.trial(asked)
	}
	return nil, fault.New(fault.BadOption, "there is no task %q", asked.Task)
}

// outputs returns the first rows that the service makes of the recording, by the output's name.
func (r rig) outputs(rows int) (map[string][]float32, error) {
	conn, err := nats.Connect(r.load.URL)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	port, input := r.load.Output, wire.DefaultIn+".check"
	results, err := conn.SubscribeSync(wire.DefaultOut + ".check." + port.Name)
	if err != nil {
		return nil, err
	}
	for _, chunk := range r.load.Chunks[:min(rows, len(r.load.Chunks))] {
		err = cmp.Or(err, conn.Publish(input, chunk))
	}
	err = cmp.Or(err, conn.PublishMsg(&nats.Msg{Subject: input, Header: nats.Header{"Pulse-End": {"1"}}}))
	var data []byte
	for err == nil && len(data) < 4*rows*port.Width() {
		var result *nats.Msg
		result, err = results.NextMsg(30 * time.Second)
		if err == nil {
			data = append(data, result.Data...)
		}
	}
	return map[string][]float32{port.Name: memory.As[float32](data)}, err
}

// An outcome is a trial's. Its CPU times are for one chunk: the service's, and the server's with the load's.
type outcome struct {
	natsload.Result
	Holds      bool          `json:"holds"`
	ServiceCPU time.Duration `json:"service_cpu_ns"`
	OtherCPU   time.Duration `json:"other_cpu_ns"`
	PeakBytes  uint64        `json:"service_peak_bytes"`
}

func (r rig) trial(asked request) (outcome, error) {
	load, before := r.load, r.service.Usage()
	load.Streams, load.Duration = asked.Streams, asked.Duration
	if asked.GiveUp {
		load.GiveUpAt = asked.Limit
	}
	result, err := load.Run(context.Background())
	after, chunks := r.service.Usage(), time.Duration(max(result.Chunks, 1))
	return outcome{result, result.Holds(asked.Limit), (after.Service - before.Service) / chunks, (after.Self - before.Self) / chunks, after.PeakBytes}, err
}
