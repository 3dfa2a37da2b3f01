package convert_test

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

func reversed(readings []reading) []reading {
	readings = slices.Clone(readings)
	slices.Reverse(readings)
	return readings
}

func TestABacklogThatComesNewestFirstGivesTheRowsOfOneInOrder(t *testing.T) {
	for _, to := range []convert.Target{perMinute, hertz(1), hertz(100), {Width: 1}} {
		all := ramp(3000, max(to.Rate.Seconds(1), 0.01))
		want := run(t, to, all...)
		for _, missed := range []int{2, 3, 5, 8, 40, 2500} {
			got := run(t, to, slices.Concat(all[:20], reversed(all[20:20+missed]), all[20+missed:])...)
			require.Equal(t, want.values, got.values, "%d at %v Hz", missed, to.Rate)
			require.Equal(t, want.times, got.times)
			require.Empty(t, got.notices)
		}

		// A new stream has run its first reading before anything shows the order, unless it waits to learn the rate.
		got, early := run(t, to, slices.Concat(reversed(all[:2000]), all[2000:])...), 1
		if to.Rate.Hertz() == 100 {
			early = 0
		}
		require.Equal(t, want.values, got.values[early:], "at %v Hz", to.Rate)
		require.Equal(t, want.times, got.times[early:])
		require.Equal(t, want.seconds, got.seconds[early:])
		require.Len(t, got.notices, early)
	}
}

func TestABacklogBehindLiveReadingsIsRunAsOneStretch(t *testing.T) {
	all := ramp(200, 60)
	got := run(t, perMinute, slices.Concat(all[:20], all[100:110], reversed(all[20:100]), all[110:])...)
	assert.Equal(t, run(t, perMinute, slices.Concat(all[:20], all[100:110], all[20:100], all[110:])...).values, got.values)
	assert.Len(t, got.values, 200)
}

func TestAnEndlessBacklogIsHeldInBoundedMemory(t *testing.T) {
	r := newRecord(t, hertz(1)).send(t, reversed(ramp(70_000, 1))...)
	assert.Greater(t, len(r.values), 60_000)
	require.True(t, r.Waiting())
	require.NoError(t, r.Release(r))
	assert.GreaterOrEqual(t, len(r.values), 70_000)
}

var newFixture = flag.String("new-fixture", "", "write a converter's snapshot to this file")

// Every later release must read the file unchanged. While the version is 1, it must write it too.
func TestTheSnapshotOfVersion1(t *testing.T) {
	// There has been a long gap. One reading follows a hole, one is far ahead, and three more fall from that.
	var readings []reading
	for _, second := range []float64{0, 1, 2, 3, 4, 500, 501, 502, 503, 505, 9000, 8999, 8998, 8997} {
		readings = append(readings, at(second, float32(second)))
	}
	saved, err := newRecord(t, hertz(1)).send(t, readings...).Snapshot(nil)
	require.NoError(t, err)
	if *newFixture != "" {
		require.NoError(t, os.WriteFile(*newFixture, saved, 0o600))
	}
	stored, err := os.ReadFile("testdata/v1.converter")
	require.NoError(t, err)
	assert.Equal(t, stored, saved)

	r := newRecord(t, hertz(1))
	require.NoError(t, r.Restore(stored))
	require.NoError(t, r.send(t, at(8996, 8996)).Finish(r))
	assert.Equal(t, []float32{503, 505, 8996, 8997, 8998, 8999, 9000}, r.values)
	assert.Equal(t, after(8996), r.timeOf(8996))
}

type listSink struct{ *record }

func (s listSink) Place(at timestamp.Time, frames []float32) { _ = s.Converter.Place(s, at, frames) }
func (listSink) Refuse(error)                                {}
func (listSink) TakesAny() bool                              { return true }

func TestReadingsInOneListLeaveTheStateThatTheyDoOneByOne(t *testing.T) {
	for _, rate := range []int{1, 3, 100} {
		var readings []reading
		var list convert.Readings
		for i := range 3000 {
			one := at(float64(i+i/700)/float64(rate)+float64(i%50/49)/1e4, float32(i%17))
			readings, list.Frames = append(readings, one), append(list.Frames, one.values...)
			list.Stamps = append(list.Stamps, signal.Stamp{Frame: i, Text: strconv.AppendInt(nil, after(one.seconds).UnixMicro(), 10)})
		}
		single, together := newRecord(t, hertz(rate)), newRecord(t, hertz(rate))
		for i, stamp := range list.Stamps {
			_, err := single.ParseTime(stamp.Text)
			require.NoError(t, err)
			single.send(t, readings[i])
		}
		require.True(t, together.PlaceReadings(listSink{together}, &list, nil))
		require.Equal(t, single.values, together.values)
		want, _ := single.Snapshot(nil)
		got, _ := together.Snapshot(nil)
		require.Equal(t, want, got, "at %d Hz", rate)
	}
}
