package demo

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/natsio"
)

func TestADroppedFileKeepsItsNameInErrorsAndIsRemovedAtAnInterrupt(t *testing.T) {
	s := new(studio)
	s.sendFile = func(_ context.Context, _ *nats.Conn, _ natsio.ProducerConfig, path string) ([]string, error) {
		require.FileExists(t, path)
		s.removeFiles()
		assert.NoFileExists(t, path)
		return nil, errors.New(path + " has no rate; give --rate")
	}
	_, err := s.runFile(new(take), httptest.NewRequest(http.MethodPost, "/?name=day.csv", strings.NewReader("1")))
	require.EqualError(t, err, "day.csv has no rate; give --rate (the page takes no flags, but pulse run and pulse pub do)")
}
