//go:build unix

package natsdurable_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
)

// roleVariable makes the test binary a server or a worker, so that faults strike real processes.
const roleVariable = "PULSE_TEST_ROLE"

func TestMain(m *testing.M) {
	debug.SetGCPercent(300) // The servers make much garbage, and little of it lasts.
	role := os.Getenv(roleVariable)
	if role == "" {
		_ = flag.Set("test.parallel", "16") // The tests mostly wait. The command line still overrides this.
		os.Exit(m.Run())
	}
	go func() { // A child must not outlive the test, however that ends.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if err := map[string]func([]string) error{"server": runServer, "worker": runWorker}[role](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runServer(args []string) error {
	port, _ := strconv.Atoi(args[1])
	clusterPort, _ := strconv.Atoi(args[2])
	running, err := server.NewServer(&server.Options{
		ServerName: filepath.Base(args[0]), Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: args[0],
		Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: clusterPort, Advertise: args[4]}, Routes: server.RoutesFromStr(args[3]),
	})
	if err != nil {
		return err
	}
	if args[5] == "true" {
		err := running.GlobalAccount().AddMapping("signal.*", fmt.Sprintf("signal.{{wildcard(1)}}.result.{{partition(%d,1)}}.of%[1]d", partitions))
		if err != nil {
			return err
		}
	}
	running.ConfigureLogger()
	running.Start()
	running.WaitForShutdown()
	return nil
}

// workerSettings are what may differ from one worker to the next.
type workerSettings struct {
	Threshold float32
	Limits    stream.Limits
	Build     string
}

func runWorker(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	conn, err := natsconn.Connect(args[0], natsconn.Auth{}, log, nats.IgnoreDiscoveredServers(), nats.RetryOnFailedConnect(true))
	if err != nil {
		return err
	}
	defer conn.Close()
	for !conn.IsConnected() {
		time.Sleep(10 * time.Millisecond)
	}
	var given workerSettings
	if err := json.Unmarshal([]byte(args[1]), &given); err != nil {
		return err
	}
	worker, err := natsdurable.NewWorker(conn, servicetest.MeterLoudAt(1, given.Threshold), natsdurable.Config{
		Partitions: partitions, Replicas: 3, Retention: 6 * time.Hour, Logger: log,
		Stream: stream.Config{Inputs: servicetest.Audio(), Limits: given.Limits},
	})
	if err != nil {
		return err
	}
	worker.PoseAsBuild(given.Build)
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if worker.Problem() == nil {
				fmt.Println(worker.Partitions())
			} else {
				fmt.Println(0)
			}
		}
	}()
	return worker.Run(ctx)
}

// A process is a child that plays one role.
type process struct {
	*exec.Cmd
	cable      cable // a worker's, to the servers
	partitions atomic.Int32
	exited     chan struct{}
	ending     error
}

// Write takes a worker's reports of how many partitions it serves while it is ready.
func (p *process) Write(text []byte) (int, error) {
	if words := strings.Fields(string(text)); len(words) > 0 {
		count, _ := strconv.Atoi(words[len(words)-1])
		p.partitions.Store(int32(count))
	}
	return len(text), nil
}

func (p *process) start(t *testing.T, role, logPath string, args ...string) *process {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	defer log.Close()
	p.Cmd, p.exited = exec.Command(os.Args[0], args...), make(chan struct{})
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), roleVariable+"="+role), p, log
	_, err = p.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.Start())
	go func() {
		p.ending = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) signal(t *testing.T, which syscall.Signal) {
	t.Helper()
	if p.Process.Signal(which) != nil {
		<-p.exited
		t.Fatalf("a process has ended by itself: %v", p.ending)
	}
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

// A cluster is three JetStream servers and some workers.
type cluster struct {
	t          *testing.T
	dir        string
	ports      []string // for clients, then for routes
	servers    [3]*process
	cables     [3]cable // each server's, to the others
	routes     [3][]string
	nowhere    string
	mapped     bool           // the servers send input to the logs of the partitions
	settings   workerSettings // of the next worker
	workers    []*process
	everJoined int
}

var portsTried atomic.Int32

// freePorts avoids the system's own range, whose ports could be given away while their server is down.
func freePorts(count int) (ports []string) {
	for len(ports) < count {
		port := strconv.Itoa(10000 + os.Getpid()%200*100 + int(portsTried.Add(1)))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			ports = append(ports, port)
		}
	}
	return ports
}

func newCluster(t *testing.T, mapped bool) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), mapped: mapped, settings: workerSettings{Threshold: 8, Limits: stream.Limits{Idle: time.Hour}}}
	t.Cleanup(c.showLogsOnFailure)
	c.ports = freePorts(2 * len(c.servers))
	// Servers tell each other an address that leads nowhere, so that all their routes pass through relays.
	c.nowhere = "127.0.0.1:" + listen(t, func(conn net.Conn) { conn.Close() })
	for i := range c.servers {
		for j := range c.servers {
			if j != i {
				c.routes[i] = append(c.routes[i], relay(t, c.ports[3+j], &c.cables[i], &c.cables[j]))
			}
		}
		c.startServer(i)
	}
	return c
}

func urls(ports []string) string {
	return "nats://127.0.0.1:" + strings.Join(ports, ",nats://127.0.0.1:")
}

func (c *cluster) startServer(i int) {
	dir := filepath.Join(c.dir, "server"+strconv.Itoa(i))
	c.servers[i] = new(process).start(c.t, "server", dir+".log", dir, c.ports[i], c.ports[3+i], urls(c.routes[i]), c.nowhere, strconv.FormatBool(c.mapped))
}

func (c *cluster) join() {
	worker := &process{}
	var ports []string
	for _, port := range c.ports[:3] {
		ports = append(ports, relay(c.t, port, &worker.cable))
	}
	c.everJoined++
	settings, err := json.Marshal(c.settings)
	require.NoError(c.t, err)
	c.workers = append(c.workers, worker.start(c.t, "worker", filepath.Join(c.dir, fmt.Sprintf("worker%d.log", c.everJoined)), urls(ports), string(settings)))
}

func (c *cluster) showLogsOnFailure() {
	paths, _ := filepath.Glob(filepath.Join(c.dir, "*.log"))
	for _, path := range paths {
		info, err := os.Stat(path)
		if text, _ := os.ReadFile(path); c.t.Failed() && err == nil && time.Since(info.ModTime()) < 3*servicetest.Patience {
			c.t.Logf("%s ends:\n%s", filepath.Base(path), text[max(len(text)-3000, 0):])
		}
	}
}

// A cable is part of a network. While it is locked it keeps bytes back, and then delivers them late.
type cable struct {
	sync.RWMutex
	// breaks counts the times that it lost those bytes instead, and with them its connections.
	breaks atomic.Int32
}

// waitFor waits until all cables are whole, and returns how often they have broken.
func waitFor(cables []*cable) (breaks int32) {
	for _, c := range cables {
		c.RLock()
		breaks += c.breaks.Load()
		c.RUnlock()
	}
	return breaks
}

// listen returns a port whose connections go to serve.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// relay returns a port that leads to another, through some cables.
func relay(t *testing.T, port string, cables ...*cable) string {
	pass := func(to, from net.Conn, breaks int32) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if waitFor(cables) != breaks {
				return
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	return listen(t, func(client net.Conn) {
		breaks := waitFor(cables)
		upstream, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			client.Close()
			return
		}
		go pass(upstream, client, breaks)
		pass(client, upstream, breaks)
	})
}
