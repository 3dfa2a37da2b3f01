package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
)

// Each numbers segments of 256 steps, with constants far below that.
var segmentNumbers = map[string]body{
	"chunks of chunks": func(m model, x string) string { return m.op("Div", m.op("Div", m.steps(x), 16), 16) },
	"seconds":          func(m model, x string) string { return m.op("Floor", m.op("Mul", m.float(m.steps(x)), 1.0/256)) },
	"repeated chunks": func(m model, x string) string {
		chunks := m.op("Range", 0, m.op("Div", m.op("Add", m.size(x, 0), 15), 16), 1)
		repeated := m.op("Reshape", m.op("Tile", m.column(m.op("Div", chunks, 16)), ints{1, 16}), ints{-1})
		return m.op("Slice", repeated, ints{0}, m.vector(m.size(x, 0)))
	},
}

func TestAMaskThatChangesLateIsNotTakenForAPlainBand(t *testing.T) {
	for name, number := range segmentNumbers {
		t.Run(name, func(t *testing.T) {
			withinSegments := body(func(m model, x string) string {
				segment := number(m, x)
				apart := m.op("Not", m.op("Equal", m.column(segment), segment))
				return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 3, 0), apart))
			})
			_, err := compile(withinSegments.build(18, "T", 4).file(t), onnx.Options{})
			require.ErrorIs(t, err, fault.Unbounded)
			require.ErrorContains(t, err, "follows no pattern that repeats")
		})
	}
}

func TestWhatFollowsACurveOfThePositionIsRefused(t *testing.T) {
	early := func(m model, x string) string { return m.op("Less", m.op("Sqrt", m.float(m.steps(x))), 20.0) }
	for name, build := range map[string]body{
		"mask": func(m model, x string) string {
			widerAtFirst := m.op("And", m.outside(x, 3, 0), m.op("Not", m.column(early(m, x))))
			return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 5, 0), widerAtFirst))
		},
		"indices": func(m model, x string) string {
			return m.op("Gather", x, m.op("Sub", m.steps(x), m.op("Cast", m.op("Not", early(m, x)), attrs{"to": 7})))
		},
	} {
		_, err := compile(build.build(18, "T", 4).file(t), onnx.Options{})
		require.ErrorIs(t, err, fault.Unbounded, name)
	}
}

func TestIndicesThatChangeLateStream(t *testing.T) {
	for name, number := range segmentNumbers {
		t.Run(name, func(t *testing.T) {
			lateAfterFirstSegment := body(func(m model, x string) string {
				delay := m.op("Min", m.op("Cast", number(m, x), attrs{"to": 7}), 1)
				return m.op("Gather", x, m.op("Sub", m.steps(x), delay))
			})
			f := lateAfterFirstSegment.build(18, "T", 4).file(t)
			compiled, err := compile(f, onnx.Options{})
			require.NoError(t, err)
			requireLikeWhole(t, f, compiled, 4, 5, 700)
		})
	}
}
