package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func parse(t *testing.T, line string) (pipeline.Options, error) {
	var model ModelFlags
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	model.Register(flags)
	require.NoError(t, flags.Parse(strings.Fields(line)))
	return model.Options()
}

func TestModelFlagsBecomeOptions(t *testing.T) {
	options, err := parse(t, "--axis x=-1 --carry hn=h --carry cn=c --window 8 --hop 2 --tap mel --override a.b=[1,2] --models here "+
		"--set big=9007199254740993 --set gain=0.5 --set on=True --set list=1,2.5 --set one=[7]")
	require.NoError(t, err)
	assert.Equal(t, onnx.Options{
		Axes: map[string]int{"x": -1}, Carry: map[string]string{"hn": "h", "cn": "c"}, Window: 8, Hop: 2,
		Set: map[string]*pulse.Tensor{
			"big": pulse.Ints([]int64{9007199254740993}), "gain": pulse.Floats([]float32{0.5}), "on": pulse.Ints([]int64{1}),
			"list": pulse.Floats([]float32{1, 2.5}), "one": pulse.Ints([]int64{7}, 1),
		},
	}, options.ONNX)
	assert.Equal(t, []string{"mel"}, options.Taps)
	assert.Equal(t, []string{"a.b=[1,2]"}, options.Overrides)
	assert.Equal(t, "here", options.Store.Dir)
}

func TestBadModelFlagsAreNamed(t *testing.T) {
	for _, line := range []string{"--axis x", "--axis x=1.5", "--set =1", "--set x=abc", "--set x=1e99", "--carry a=b --carry a=c", "--rate -1"} {
		_, err := parse(t, line)
		require.ErrorIs(t, err, fault.BadOption, line)
		assert.ErrorContains(t, err, strings.Fields(line)[0])
	}
	_, err := parse(t, "--set x=absent.npy")
	assert.ErrorIs(t, err, fault.FileUnreadable)
}
