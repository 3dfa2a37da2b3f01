//go:build unix

package natsdurable_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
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
		Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: clusterPort}, Routes: server.RoutesFromStr(args[3]),
	})
	if err != nil {
		return err
	}
	running.ConfigureLogger()
	running.Start()
	running.WaitForShutdown()
	return nil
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
	worker, err := natsdurable.NewWorker(conn, servicetest.Meter(1), natsdurable.Config{
		Partitions: 4, Replicas: 3, Retention: 2 * time.Hour, Logger: log,
		Stream: stream.Config{Inputs: servicetest.Audio(), Limits: stream.Limits{Idle: time.Hour}},
	})
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			fmt.Println(worker.Partitions())
		}
	}()
	return worker.Run(ctx)
}

// A process is a child that plays one role.
type process struct {
	*exec.Cmd
	cut        sync.RWMutex // held while a worker is cut off from the servers
	partitions atomic.Int32
	exited     chan struct{}
}

// Write takes a worker's reports of how many partitions it serves.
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
		_ = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p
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
	workers    []*process
	everJoined int
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: t.TempDir()}
	t.Cleanup(c.showLogsOnFailure)
	// Ports from the system's own range could be given away while their server is down.
	for port := 10000 + os.Getpid()%2000*10; len(c.ports) < 2*len(c.servers); port++ {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			listener.Close()
			c.ports = append(c.ports, strconv.Itoa(port))
		}
	}
	for i := range c.servers {
		c.startServer(i)
	}
	return c
}

func urls(ports []string) string {
	return "nats://127.0.0.1:" + strings.Join(ports, ",nats://127.0.0.1:")
}

func (c *cluster) startServer(i int) {
	dir := filepath.Join(c.dir, "server"+strconv.Itoa(i))
	c.servers[i] = new(process).start(c.t, "server", dir+".log", dir, c.ports[i], c.ports[3+i], urls(c.ports[3:]))
}

func (c *cluster) join() {
	worker := &process{}
	var ports []string
	for _, port := range c.ports[:3] {
		ports = append(ports, relay(c.t, port, &worker.cut))
	}
	c.everJoined++
	c.workers = append(c.workers, worker.start(c.t, "worker", filepath.Join(c.dir, fmt.Sprintf("worker%d.log", c.everJoined)), urls(ports)))
}

func (c *cluster) showLogsOnFailure() {
	paths, _ := filepath.Glob(filepath.Join(c.dir, "*.log"))
	for _, path := range paths {
		if text, _ := os.ReadFile(path); c.t.Failed() {
			c.t.Logf("%s ends:\n%s", filepath.Base(path), text[max(len(text)-3000, 0):])
		}
	}
}

// relay passes connections on to a port. While cut is held it keeps their bytes back, as a broken
// network does, and then delivers them late.
func relay(t *testing.T, port string, cut *sync.RWMutex) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			cut.RLock()
			cut.RUnlock() //nolint:staticcheck // It only waits.
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if upstream, err := net.Dial("tcp", "127.0.0.1:"+port); err != nil {
				client.Close()
			} else {
				go pass(upstream, client)
				go pass(client, upstream)
			}
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
