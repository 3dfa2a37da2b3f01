package natsdurable

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAProblemThatComesAndGoesIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		h := newHealth(slog.New(slog.NewTextHandler(&log, nil)))
		h.set(startPart, nil)
		for range 20 {
			h.set(storePart, errLogFull)
			require.Equal(t, errLogFull, h.problem())
			time.Sleep(time.Second)
			h.set(storePart, nil)
			require.NoError(t, h.problem())
		}
		require.Equal(t, 1, strings.Count(log.String(), "\n"))

		time.Sleep(calmTime)
		h.set(storePart, nil)
		require.Contains(t, log.String(), "working again")
		h.set(storePart, errLogFull)
		require.Equal(t, 2, strings.Count(log.String(), "not ready"))
	})
}
