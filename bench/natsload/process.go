package natsload

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pulsed/pulsed/internal/fault"
)

// Process is a service under test.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
}

// Start runs a command, and returns once it has printed a line containing "ready". The command's
// standard input stays open for as long as this process lives.
func Start(command *exec.Cmd) (*Process, error) {
	output, err := command.StdoutPipe()
	if err == nil {
		_, err = command.StdinPipe()
	}
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.BadOption, "cannot start the service")
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready") {
			p := &Process{command, make(chan struct{})}
			go func() {
				_ = command.Wait() // Err tells how it ended.
				close(p.exited)
			}()
			return p, nil
		}
	}
	return nil, fault.New(fault.BadOption, "%s stopped before it was ready: %v", command.Path, command.Wait())
}

// Stop kills the service.
func (p *Process) Stop() {
	_ = p.command.Process.Kill()
	<-p.exited
}

// Err returns an error if the service has exited, since a run would then measure nothing.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return fault.New(fault.NoService, "the service stopped while it was measured: %v", p.command.ProcessState)
	default:
		return nil
	}
}

// Usage is what the processes have used so far. It is zero where there is no /proc.
type Usage struct {
	// Service and Self are CPU times.
	Service, Self time.Duration
	// PeakBytes is the service's most resident memory.
	PeakBytes uint64
}

// Usage reads what the service and this process have used.
func (p *Process) Usage() (usage Usage) {
	if proc, err := procfs.NewProc(p.command.Process.Pid); err == nil {
		status, _ := proc.NewStatus()
		usage.PeakBytes = status.VmHWM
	}
	usage.Service, usage.Self = cpuTime(p.command.Process.Pid), cpuTime(os.Getpid())
	return usage
}

func cpuTime(pid int) time.Duration {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
