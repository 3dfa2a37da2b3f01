package testkit

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleaseBinaryIsTheRelease(t *testing.T) {
	help := Output(t, exec.Command(ReleaseBinary(t), "serve", "--help"))
	require.Contains(t, help, "save open streams in DIR at shutdown")
}
