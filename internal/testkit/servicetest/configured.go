package servicetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// Configured is a real NATS server on a free loopback port, set up by a configuration file.
type Configured struct {
	*server.Server
	t    testing.TB
	file string
}

// Configure starts a server with the given configuration, for the length of a test.
func Configure(t testing.TB, config string) *Configured {
	t.Helper()
	c := &Configured{t: t, file: filepath.Join(t.TempDir(), "nats.conf")}
	c.write(config)
	options, err := server.ProcessConfigFile(c.file)
	require.NoError(t, err)
	options.NoSigs = true
	c.Server, err = server.NewServer(options)
	require.NoError(t, err)
	c.Start()
	t.Cleanup(c.Shutdown)
	require.True(t, c.ReadyForConnections(Patience))
	return c
}

func (c *Configured) write(config string) {
	require.NoError(c.t, os.WriteFile(c.file, []byte("listen: \"127.0.0.1:-1\"\n"+config), 0o600))
}

// Reconfigure reloads the server with another configuration.
func (c *Configured) Reconfigure(config string) {
	c.write(config)
	require.NoError(c.t, c.Reload())
}

// URLOf returns the URL of a user whose password is its name.
func (c *Configured) URLOf(user string) string {
	return fmt.Sprintf("nats://%s:%s@%s", user, user, c.Addr())
}
