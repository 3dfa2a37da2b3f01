package embedded

import "github.com/pulsed/pulsed/internal/fault"

// Map has the server rename what is published on some subjects, as a line under "mappings" in its configuration would.
func (s *Server) Map(from, to string) error {
	return fault.Wrap(s.server.GlobalAccount().AddMapping(from, to), fault.BadOption, "the embedded NATS server cannot map %s to %s", from, to)
}
