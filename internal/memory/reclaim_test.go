package memory_test

import (
	"runtime"
	"runtime/debug"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/memory"
)

func TestReclaimCollectsOnlyOnceMuchIsAllocated(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	little := weak.Make(&make([]byte, 1<<20)[0])
	memory.Reclaim()
	require.NotNil(t, little.Value())
	much := weak.Make(&make([]byte, 40<<20)[0])
	memory.Reclaim()
	require.Nil(t, much.Value())
}
