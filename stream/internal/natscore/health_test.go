package natscore_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

const (
	everything = `{}`
	least      = `{publish: "result.>", subscribe: "signal.>"}`
	noInput    = `{subscribe: {deny: "signal.>"}}`
	noResults  = `{publish: {deny: "result.>"}}`
	noRows     = `{publish: {deny: "result.*.sum"}}`
	noLink     = `{publish: {deny: "_PULSE.>"}, subscribe: {deny: "_PULSE.>"}}`
)

// users gives the user "service" the permissions, and "admin" all.
func users(permissions string) string {
	return fmt.Sprintf(`authorization: {users: [{user: admin, password: admin}, {user: service, password: service, permissions: %s}]}`, permissions)
}

func restricted(t *testing.T, permissions string) (*servicetest.Configured, *client, *service) {
	server := servicetest.Configure(t, users(permissions))
	return server, newClient(t, server.URLOf("admin")), serve(t, server.URLOf("service"))
}

func worksAlone(config string) func(*testing.T) {
	return func(t *testing.T) {
		server := servicetest.Configure(t, config)
		c, s := newClient(t, server.URLOf("admin")), serve(t, server.URLOf("service"))
		require.NoError(t, s.Problem())
		c.send("a", 1)
		c.expect("a", "[1]")
		s.stop()
		c.expect("a", "[1] end shutdown")
		assert.Equal(t, 1, s.logged("cannot talk to others"))
		assert.Zero(t, s.unsent.Load())
	}
}

func recoversFromDeafness(before, revoked string) func(*testing.T) {
	return func(t *testing.T) {
		server, c, s := restricted(t, before)
		c.send("a", 1)
		c.expect("a", "[1]")
		server.Reconfigure(users(revoked))
		s.awaitProblem(t, "subscribe to signal.>")
		assert.ErrorIs(t, s.Problem(), fault.Unauthorized)
		c.send("a", 10)
		first := s.conn.LastError()
		eventually(t, "it has tried again", func() bool { return s.conn.LastError() != first }) //nolint:errorlint // Each denial is a new value.
		require.Error(t, s.Problem())

		server.Reconfigure(users(before))
		s.awaitReady(t)
		c.send("a", 100)
		c.expect("a", "[1] gap [100]")
		assert.Equal(t, 1, s.logged("not ready"))
	}
}

func recoversFromMuteness(revoked string) func(*testing.T) {
	return func(t *testing.T) {
		server, c, s := restricted(t, everything)
		results, err := c.conn.SubscribeSync("result.>")
		require.NoError(t, err)
		server.Reconfigure(users(revoked))
		for i := range int64(3) {
			c.send("kitchen", 1)
			eventually(t, "the result is counted", func() bool { return s.unsent.Load() > i })
		}
		s.awaitProblem(t, "publish on result.<id>.sum")
		for range 2 {
			last := s.conn.LastError()
			eventually(t, "it has asked again", func() bool { return s.conn.LastError() != last }) //nolint:errorlint // Each denial is a new value.
		}
		require.Error(t, s.Problem())

		server.Reconfigure(users(everything))
		s.awaitReady(t)
		c.send("kitchen", 1)
		next, err := results.NextMsg(servicetest.Patience)
		require.NoError(t, err)
		assert.Equal(t, servicetest.F32(4), next.Data, "no probe reaches a reader")
		assert.EqualValues(t, 3, s.unsent.Load())
		assert.Equal(t, 1, s.logged("not ready"))
	}
}

func knowsFromTheStart(denied, allowed string) func(*testing.T) {
	return func(t *testing.T) {
		server := servicetest.Configure(t, users(denied))
		c := newClient(t, server.URLOf("admin"))
		results, err := c.conn.SubscribeSync("result.>")
		require.NoError(t, err)
		require.NoError(t, c.conn.Flush())
		s := serve(t, server.URLOf("service"))
		s.awaitProblem(t, "publish on result.<id>.status")
		server.Reconfigure(users(allowed))
		s.awaitReady(t)
		s.stop()
		serve(t, server.URLOf("service"))
		c.send("a", 1)
		first, err := results.NextMsg(servicetest.Patience)
		require.NoError(t, err)
		assert.Equal(t, "result.a.sum", first.Subject, "no probe reaches a reader")
		assert.Zero(t, s.unsent.Load())
	}
}

func TestHealth(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"the two prefixes are permission enough": worksAlone(users(least)),
		"publishing alone is restricted":         worksAlone(users(`{publish: "result.>"}`)),
		"one subscription is enough":             worksAlone("max_subscriptions: 1\n" + users(everything)),

		"the subscription is revoked and restored":    recoversFromDeafness(everything, noInput),
		"the same with the least permissions":         recoversFromDeafness(least, `{publish: "result.>", subscribe: "other"}`),
		"publishing is denied and allowed again":      recoversFromMuteness(noResults),
		"only one output is denied and allowed again": recoversFromMuteness(noRows),

		"publishing is denied from the start": knowsFromTheStart(noResults, everything),
		"the wrong prefix is allowed":         knowsFromTheStart(`{publish: "results.>", subscribe: "signal.>"}`, least),

		"a deaf owner hands over to a standby that hears": func(t *testing.T) {
			server, c, first := restricted(t, everything)
			second := serve(t, server.URLOf("admin"))
			c.send("a", 1)
			c.expect("a", "[1]")
			server.Reconfigure(users(noInput))
			second.awaitOwning(t)
			c.send("a", 2)
			c.expect("a", "[1 3]")
			eventually(t, "the deaf one stands by", first.StandingBy)
			assert.Error(t, first.Problem())
		},
		"a standby that loses sight of the owner stays out": func(t *testing.T) {
			server, c, first := restricted(t, everything)
			second := serve(t, server.URLOf("service"))
			server.Reconfigure(users(noLink))
			second.awaitProblem(t, "cannot talk to it")
			for range 6 { // Each try takes a heartbeat, so this outlasts a lease.
				last := second.conn.LastError()
				eventually(t, "it has tried again", func() bool { return second.conn.LastError() != last }) //nolint:errorlint // Each denial is a new value.
			}
			c.send("a", 1)
			c.expect("a", "[1]")
			require.NoError(t, first.Problem())
			server.Reconfigure(users(everything))
			second.awaitReady(t)
			eventually(t, "the owner is in touch", func() bool { return first.logged("others again") == 1 })
			require.True(t, second.StandingBy())
			c.send("a", 2)
			c.end("a")
			c.expect("a", "[1 3] end request")
		},
		"a server that stops answering is noticed": func(t *testing.T) {
			url := plainServer(t)
			c, cable := newClient(t, url), newCable(t, url)
			s := serve(t, cable.url)
			cable.stalled.Lock()
			c.send("a", 1)
			s.awaitProblem(t, "does not answer")
			cable.stalled.Unlock()
			c.expect("a", "[1]")
			s.awaitReady(t)
		},
	})
}
