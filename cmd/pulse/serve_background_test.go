package main

import (
	"context"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// await waits until the pattern matches, and returns its last group.
func (s *transcript) await(t *testing.T, pattern string) string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		if match := wanted.FindStringSubmatch(s.String()); match != nil {
			return match[len(match)-1]
		}
		require.Less(t, time.Since(start), servicetest.Patience, "no %q in: %s", pattern, s)
	}
}

// A launched command runs beside the test, until it is done or the test ends.
type launched struct {
	stdout, stderr transcript
	interrupt      func()
	wait           func() invocation
}

func launch(t *testing.T, stdin io.Reader, args ...string) *launched {
	ctx, cancel := context.WithTimeout(t.Context(), servicetest.Patience)
	l, root, status := &launched{interrupt: cancel}, rootCommand(), make(chan int)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(&l.stdout)
	root.SetErr(&l.stderr)
	go func() { status <- cli.Execute(ctx, root) }()
	l.wait = sync.OnceValue(func() invocation {
		ended := <-status
		return invocation{t, ended, l.stdout.String(), l.stderr.String()}
	})
	t.Cleanup(func() { l.stop() })
	return l
}

func (l *launched) stop() invocation {
	l.interrupt()
	return l.wait()
}

// launchServe returns once the service is ready. Without --nats, its server takes a free port.
func launchServe(t *testing.T, args ...string) (service *launched, url string) {
	if !strings.Contains(strings.Join(args, " "), "--nats") {
		args = append(args, "--listen=127.0.0.1:0")
	}
	service = launch(t, nil, append([]string{"serve", "--idle=1h", "--max-lag=0"}, args...)...)
	return service, service.stdout.await(t, `ready: .*<output> at ([^;\s]+)`)
}

// launchPub is patient, so that a slow service does not pass for a missing one.
func launchPub(t *testing.T, stdin io.Reader, url string, args ...string) *launched {
	return launch(t, stdin, append([]string{"pub", "--nats", url, "--wait=1h"}, args...)...)
}

func launchSub(t *testing.T, url string, args ...string) *launched {
	sub := launch(t, nil, append([]string{"sub", "--nats", url}, args...)...)
	sub.stderr.await(t, "ready")
	return sub
}

// halving writes a pipeline for 1 kHz audio whose output "mean" is that of each sample and the one
// before, and whose events "loud" fire when that reaches 0.7.
func halving(t *testing.T, name string) string {
	return scratchFile(t, name+".yaml", `version: 1
inputs:
  audio: {rate: 1000, audio: true}
stages:
  mean: {type: fir, taps: [0.5, 0.5]}
  loud: {type: triggers, threshold: 0.7}
outputs: [mean, loud]
`)
}
