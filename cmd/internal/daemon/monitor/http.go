package monitor

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pulsed/pulsed/internal/fault"
)

// SetProblem gives the check that /readyz makes from now on. It says why the process is not ready, or returns nil.
func (m *Monitor) SetProblem(problem func() error) { m.problem.Store(&problem) }

// Listen serves /metrics, /healthz and /readyz until stop is called, and hands any other path to page
// unless that is nil. It returns the address it got.
func (m *Monitor) Listen(address string, page http.Handler) (bound string, stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", nil, fault.Wrap(err, fault.CannotListen, "cannot serve HTTP; choose another --http")
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := (*m.problem.Load())(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if page != nil {
		mux.Handle("/", page)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go server.Serve(listener) //nolint:errcheck // It returns only when it is closed.
	return listener.Addr().String(), func() { server.Close() }, nil
}
