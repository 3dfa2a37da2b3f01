package natsconn_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fileWith(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// certificate writes a self-signed certificate for loopback, which is thus its own authority.
func certificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	write := func(kind string, der []byte) string {
		return fileWith(t, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func userSeed() []byte { return must(must(nkeys.CreateUser()).Seed()) }

// credentials writes a credentials file for a new user of an account.
func credentials(t *testing.T, account nkeys.KeyPair) string {
	user := must(nkeys.CreateUser())
	token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	return fileWith(t, must(jwt.FormatUserConfig(token, must(user.Seed()))))
}

// operatorServer starts a server that knows one account, and returns its URL.
func operatorServer(t *testing.T, account nkeys.KeyPair) string {
	operator, name := must(nkeys.CreateOperator()), must(account.PublicKey())
	accounts := &server.MemAccResolver{}
	require.NoError(t, accounts.Store(name, must(jwt.NewAccountClaims(name).Encode(operator))))
	running := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, AuthTimeout: servicetest.Patience.Seconds(),
		TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: accounts,
	}))
	running.Start()
	t.Cleanup(running.Shutdown)
	require.True(t, running.ReadyForConnections(servicetest.Patience))
	return running.ClientURL()
}
