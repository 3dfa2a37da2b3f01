package natstap

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAQuietConnWaitsTimesOutAndEnds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	defer far.Close()
	near, far = quieten(near), quieten(far)

	require.NoError(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err = near.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	sent := make([]byte, 8<<20) // More than the sockets hold.
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer near.Close()
		_, err := near.Write(sent)
		assert.NoError(t, err)
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got))
}
