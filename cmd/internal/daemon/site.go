package daemon

import (
	"cmp"
	"net"
	"net/http"

	"github.com/pulsed/pulsed/cmd/internal/daemon/monitor"
	"github.com/pulsed/pulsed/cmd/internal/live"
)

// A site is what is served on --http.
type site struct {
	page *live.Page // nil without --ui
	// links ends the ready line.
	links string
	close func()
}

func (o *Options) openSite(watcher *monitor.Monitor) (s site, err error) {
	address := o.HTTP
	var page http.Handler
	if o.UI {
		address = cmp.Or(address, "127.0.0.1:0")
		s.page, err = live.New(address, o.UIToken)
		if err != nil {
			return site{}, err
		}
		page = s.page
	}
	if address == "" {
		return site{close: func() {}}, nil
	}
	address, s.close, err = watcher.Listen(address, page)
	if err != nil {
		return site{}, err
	}
	s.links = "; metrics at http://" + address + "/metrics"
	if o.UI {
		s.links += "; live page at http://" + browsable(address) + "/"
	}
	return s, nil
}

// browsable names a host for an address that has none, since browsers refuse [::] and 0.0.0.0.
func browsable(bound string) string {
	if host, port, err := net.SplitHostPort(bound); err == nil && net.ParseIP(host).IsUnspecified() {
		return "localhost:" + port
	}
	return bound
}
