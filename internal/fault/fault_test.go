package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyASlipIsCorrected(t *testing.T) {
	names := []string{"threshold", "hop", "size"}
	for name, meant := range map[string]string{"thershold": "threshold", "treshhold": "threshold", "SIZE": "size", "szie": "size", "top": "", "remarks": ""} {
		require.Equal(t, meant, Misspelt(name, names), name)
	}
}

func TestWrappingKeepsTheRootCode(t *testing.T) {
	err := Wrap(Wrap(New(BadShape, "%d axes", 3), Malformed, "node %q", "a"), Unreadable, "model.onnx")
	require.EqualError(t, err, `typing.shape: model.onnx: node "a": 3 axes`)
	require.ErrorIs(t, err, BadShape)
	require.NotErrorIs(t, err, Malformed)
	require.NotErrorIs(t, err, Unreadable)

	coded, ok := errors.AsType[*Error](fmt.Errorf("outside: %w", err))
	require.True(t, ok)
	require.Equal(t, BadShape, coded.Code)
	require.Equal(t, BadShape, CodeOf(Wrap(fmt.Errorf("between: %w", err), Internal, "again"), Ended))
}

func TestWrappingGivesAPlainErrorACode(t *testing.T) {
	err := Wrap(fs.ErrNotExist, Unreadable, "model.onnx")
	require.ErrorIs(t, err, Unreadable)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Equal(t, "model.onnx: file does not exist", Text(err))
	require.NoError(t, Wrap(nil, Unreadable, "model.onnx"))
}

func TestAPanicShowsItsStackOnlyInTheChain(t *testing.T) {
	err := func() (err error) {
		defer Recover(&err)
		panic("lost")
	}()
	require.ErrorIs(t, err, Internal)
	require.ErrorContains(t, err, "lost")
	require.NotContains(t, err.Error(), t.Name())
	require.ErrorContains(t, errors.Unwrap(err), t.Name())
}

func TestAlternativesComeNearestFirst(t *testing.T) {
	require.Equal(t, "Relu, Gelu, Selu, Sigmoid", Alternatives("rellu", []string{"Sigmoid", "Selu", "Gelu", "Relu"}))
	require.Equal(t, "none", Alternatives("x", nil))

	letters := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	require.Equal(t, "z, a, b, c, d, e, f, g, h, i, j, k and 14 more", Alternatives("Z", letters))
	require.Equal(t, "a", letters[0], "the caller's list keeps its order")
}

func TestEveryCodeStartsWithAPhase(t *testing.T) {
	for code := range Meanings() {
		require.Regexp(t, `^(lookup|import|typing|pulsing|planning|config|input|running|transport|saving)\.[a-z_]+$`, string(code))
	}
}
