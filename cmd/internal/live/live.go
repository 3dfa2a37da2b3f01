// Package live serves a read-only web page that shows a running service: its open streams, one
// stream's results, its latency and its models. It subscribes and measures only while someone looks.
package live

import (
	"embed"
	"io/fs"
	"net/http"
	"path"

	"github.com/pulsed/pulsed/internal/fault"
)

// maxViewers bounds the open feeds, and with them the page's subscriptions and memory.
const maxViewers = 8

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed page
var embedded embed.FS

// Page is the live page's HTTP handler.
type Page struct {
	guard     guard
	mux       *http.ServeMux
	seats     chan struct{}
	shown     chan struct{} // closed once pipelines is set
	pipelines []*view
}

// New returns a page for a listener on address. The token may be empty on loopback.
func New(address, token string) (*Page, error) {
	guard, err := newGuard(address, token)
	if err != nil {
		return nil, err
	}
	files, err := fs.Sub(embedded, "page")
	if err != nil {
		return nil, fault.Wrap(err, fault.Internal, "the live page's files")
	}
	p := &Page{guard: guard, mux: http.NewServeMux(), seats: make(chan struct{}, maxViewers), shown: make(chan struct{})}
	p.mux.Handle("GET /", staticFiles(files))
	p.mux.HandleFunc("GET /feed", p.serveFeed)
	return p, nil
}

// Show gives the page its pipelines, once. Viewers that come earlier wait for it.
func (p *Page) Show(pipelines ...Pipeline) {
	for _, pipeline := range pipelines {
		p.pipelines = append(p.pipelines, newView(pipeline))
	}
	close(p.shown)
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if err := p.guard.checkHost(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	p.mux.ServeHTTP(w, r)
}

// staticFiles need no token: they hold nothing of the user's, and they are what asks for it.
func staticFiles(files fs.FS) http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Windows' registry may call scripts text/plain, which a browser would refuse to run.
		if path.Ext(r.URL.Path) == ".js" {
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		}
		server.ServeHTTP(w, r)
	})
}
