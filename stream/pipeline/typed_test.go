package pipeline

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadTyped(t *testing.T, stage string) (*Pipeline, error) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	require.NoError(t, os.WriteFile(path, []byte("version: 1\ninputs: {x: {}}\nstages:\n"+stage+"\noutputs: [y]\n"), 0o600))
	return Load(t.Context(), path, Options{})
}

func TestAChoiceMayBeTypedInAnyCase(t *testing.T) {
	plain, err := loadTyped(t, "  y: {type: apply, function: relu}")
	require.NoError(t, err)
	typed, err := loadTyped(t, "  y: {type: Apply, function: ReLU}")
	require.NoError(t, err)
	assert.Equal(t, plain.Model.Hash(), typed.Model.Hash())
}

func TestAHintIsGivenOnlyWhereItHelps(t *testing.T) {
	for stage, ending := range map[string]string{
		"  y:\n\ttype: scale":                       "indent with spaces, not tabs$",
		"  y:\n    type: scale\n    factor:\u00a02": "replace the no-break space with a plain one$",
		"  // a gain\n  y: {type: scale}":           "a comment starts with #$",
		"  y: {type: scale, fcator: 2}":             "the nearest is factor$",
		"  y: {type: scale, remarks: 2}":            "offset, type$",
		"  y: {type: apply, function: softplus}":    "sqrt, tanh$",
	} {
		_, err := loadTyped(t, stage)
		require.Error(t, err, stage)
		assert.Regexp(t, ending, err.Error())
	}
}

func TestANoBreakSpaceAboveTheFaultIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	require.NoError(t, os.WriteFile(path, []byte("version:\u00a0 1\n# note:\u00a0a gain\ninputs:\n  x: {}\n"), 0o600))
	_, err := Load(t.Context(), path, Options{})
	require.ErrorContains(t, err, "no-break space in line 1 ")
}
