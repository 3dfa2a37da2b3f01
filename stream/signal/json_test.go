package signal

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readJSON tells what a first message gives, as in "[1 2] 0@17": the frames, and each stamp with its frame.
func readJSON(layout JSONLayout, text string) string {
	layout, err := layout.Complete([]byte(text))
	if err != nil {
		return err.Error()
	}
	return decodeJSON(NewJSONDecoder(layout), text)
}

func decodeJSON(d *JSONDecoder, text string) string {
	var readings Readings
	if err := d.Decode(&readings, []byte(text)); err != nil {
		return err.Error()
	}
	told := fmt.Sprint(readings.Frames)
	for _, stamp := range readings.Stamps {
		told += fmt.Sprintf(" %d@%s", stamp.Frame, stamp.Text)
	}
	return told
}

func jsonLayout(time string, columns ...string) JSONLayout {
	return JSONLayout{Columns: columns, Time: time}
}

func TestJSONIsReadAsDevicesSendIt(t *testing.T) {
	rms, timed, pair := jsonLayout("", "rms"), jsonLayout("ts", "rms"), jsonLayout("ts", "x", "y")
	for _, c := range []struct {
		layout     JSONLayout
		text, want string
	}{
		{timed, `{"ts":17,"rms":0.31}`, "[0.31] 0@17"},
		{timed, "\ufeff{\r\n  \"rms\" : -2.5E+1 ,\r\n  \"ts\": \"2026-01-02T03:04:05Z\"\r\n}\r\n\x00", "[-25] 0@2026-01-02T03:04:05Z"},
		{timed, `[{"ts":1,"rms":1},{"rms":2,"ts":2.5}, {"ts":3,"status":"ok"}]`, "[1 2] 0@1 1@2.5"},
		{timed, "{\"ts\":1,\"rms\":1}\n{\"ts\":2,\"rms\":2}{\"ts\":3,\"rms\":3}", "[1 2 3] 0@1 1@2 2@3"},
		{rms, `{"id":"a\"}","tags":[1,{"rms":9},[]],"limits":{"rms":9},"ok":true,"rms":1,"bad":NaN}`, "[1]"},
		{rms, `[{"rms":"1.5"},{"rms":" 2,5 "},{"rms":true},{"rms":false},{"rms":null},{"rms":""},{"rms":nan},{"rms":-Infinity},{"rms":1e999}]`, "[1.5 2.5 1 0 NaN NaN NaN -Inf +Inf]"},
		{rms, `{"RMS (mm/s)":1}`, "[1]"},
		{rms, `[{"RMS":9,"Rms":8,"rms":1},{"rms":2,"RMS":9}]`, "[1 2]"},
		{jsonLayout("", "Température"), `{"temp\u00e9rature":1}`, "[1]"},
		{jsonLayout("", "t", "T"), `[{"T":2,"t":1},{"t":3}]`, "[1 2 3 NaN]"},
		{jsonLayout("meta.ts", "accel.x", "accel_y"), `{"accel":{"y":2,"x":1},"gyro":{"x":9},"meta":{"ts":5}}`, "[1 2] 0@5"},
		{jsonLayout("", "accel.2", "accel[0]"), `{"accel":[1,2,3]}`, "[3 1]"},
		{pair, `[{"ts":1,"x":1},{"ts":2,"y":2}]`, "[1 NaN NaN 2] 0@1 1@2"},
		{pair, `[{"ts":1,"x":[1,2],"y":[3,4]},{"ts":2,"x":[5,6],"y":7},{"ts":3,"x":[],"y":[]}]`, "[1 3 2 4 5 7 6 7] 0@1 2@2"},
		{timed, `{"ts":[1,2],"rms":[3,4]}`, "[3 4] 0@1 1@2"},
		{jsonLayout("data.ts", "data.x", "data.y", "rpm"), `{"data":[{"ts":1,"x":1},{"ts":9},{"ts":2,"x":2,"y":3},{"ts":3,"y":4}],"rpm":7}`, "[1 NaN 7 2 3 7 NaN 4 7] 0@1 1@2 2@3"},
		{timed, "0.31", "[0.31]"},
		{timed, "1\n2 [3,null]", "[1 2 3 NaN]"},
		{pair, `[1,2,3,4] [[5,6],[7,8]] null`, "[1 2 3 4 5 6 7 8 NaN NaN]"},
		{timed, " [ ] ", "[]"},

		{JSONLayout{}, `{"ts":1767225600000,"seq":4,"serial":"77","ok":true,"rms":0.31}`, "[0.31] 0@1767225600000"},
		{JSONLayout{}, `{"time":"2026-01-02 03:04:05","state":{"on":true}}`, "[1] 0@2026-01-02 03:04:05"},
		{JSONLayout{Width: 2}, `{"samples":[[1,2],[3,4]]}`, "[1 2 3 4]"},
		{jsonLayout("", "h"), `{"t":21.5,"h":40}`, "[40]"},
	} {
		assert.Equal(t, c.want, readJSON(c.layout, c.text), c.text)
	}
}

func TestJSONThatIsNotUnderstoodIsRefused(t *testing.T) {
	rms, timed, pair := jsonLayout("", "rms"), jsonLayout("ts", "rms"), jsonLayout("", "x", "y")
	for _, c := range []struct {
		layout     JSONLayout
		text, want string
	}{
		{rms, `{"rms":0.31`, "cut short after 11 bytes"},
		{JSONLayout{}, `{"ts":17`, "cut short"},
		{rms, `{"rms":0,31}`, `from byte 10 on, at "31}"`},
		{rms, `{'rms':1}`, "from byte 2 on"},
		{rms, `{"rms":1,}`, "from byte 10 on"},
		{rms, `2026-01-02`, "from byte 5 on"},
		{rms, `{"a":` + strings.Repeat("[", 1<<20), "nested more than 64 deep"},
		{rms, `{"data":{"rms":1}}`, `no field "rms"; it has data.rms`},
		{pair, `{"x":1,"z":2}`, `no field "y"`},
		{timed, `{"rms":1}`, `no field "ts"`},
		{timed, `{"rms":1,"ts":true}`, "where a timestamp should be"},
		{timed, `{"rms":[1,2,3],"ts":[1,2]}`, "2 timestamps, for 3 frames"},
		{rms, `{"rms":"high"}`, `the field rms is "high"`},
		{rms, `{"rms":"1,234"}`, `the field rms is "1,234"`},
		{rms, `{"rms":{"value":1}}`, "where a number should be"},
		{rms, `{"RMS":1,"Rms":2}`, "RMS and Rms have the same name"},
		{rms, `{"rms":1,"rms":2}`, "the same name"},
		{rms, `[[1767225600,0.31]]`, "a list of 2 values within its list"},
		{pair, `[1,2,3]`, "3 values, and a frame has 2"},
		{pair, `{"x":[1,2],"y":[1,2,3]}`, "x has 2 values, and another has 3"},
		{JSONLayout{Width: 2}, `{"x":1,"y":2}`, "numbers in x, y; name those"},
		{JSONLayout{}, `{"status":"online"}`, "no field of the reading holds a number"},
		{JSONLayout{Width: MaxChannels}, strings.Repeat("null ", 2000), "leave out more than"},
	} {
		assert.Contains(t, readJSON(c.layout, c.text), c.want, "%.80s", c.text)
	}
}

func TestOnlyValuesLeftOutAreEmpty(t *testing.T) {
	var readings Readings
	require.NoError(t, NewJSONDecoder(jsonLayout("", "x", "y")).Decode(&readings, []byte(`[{"x":null,"y":""},{"y":NaN}]`)))
	for i, want := range []bool{true, true, true, false} {
		assert.Equal(t, want, IsEmpty(readings.Frames[i]), i)
	}
}

func TestJSONNumbersRoundAsCSVCellsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		near := float32(random.NormFloat64() * math.Pow10(random.IntN(12)-4))
		halfway := (float64(near) + float64(math.Nextafter32(near, 0))) / 2
		text := strconv.FormatFloat(halfway, "ffe"[random.IntN(3)], random.IntN(20)-1, 64)
		want, _ := parseNumber(text, '.')
		s := jsonScanner{text: []byte(text)}
		got, err := s.plain()
		if err != nil || math.Float32bits(got) != math.Float32bits(float32(want)) {
			t.Fatalf("%s gives %v, %v; expected %v", text, got, err, float32(want))
		}
	}
}

// A shared decoder must not let one stream's text change what another's gives.
func TestDamagedJSONIsReadAlikeByAFreshAndAUsedDecoder(t *testing.T) {
	const sound = `[{"ts":1,"a":{"x":[1,2.5e1],"y":"3"},"b":[{"z":null}],"s":"\"k"}, {"ts":"2","a":{"x":-4},"b":[{"z":5},{"z":true}]}]`
	layout, random := jsonLayout("ts", "a.x", "a.y", "b.z"), rand.New(rand.NewPCG(3, 4))
	used := NewJSONDecoder(layout)
	for range 5000 {
		text := []byte(sound)
		for range random.IntN(3) {
			text[random.IntN(len(text))] = sound[random.IntN(len(sound))]
		}
		text = text[:min(random.IntN(4*len(text))+1, len(text))]
		got := decodeJSON(used, string(text))
		require.Equal(t, decodeJSON(NewJSONDecoder(layout), string(text)), got, "%s", text)
		if json.Valid(text) {
			require.NotRegexp(t, "not JSON|cut short", got, "%s", text)
			require.Equal(t, WholeJSON, LikenessOf(text), "%s", text)
		} else if len(text) < len(sound) {
			require.Contains(t, got, "input.", "%s", text)
		}
	}
}

func TestAnObjectIsReadAlikeAloneAndAfterOneOfItsShape(t *testing.T) {
	const sound = `{"ts": 17,"id":"a","a":{"x":-1.5,"n":null},"v":[3,4e1],"t":2}`
	random, compared := rand.New(rand.NewPCG(5, 6)), 0
	d := NewJSONDecoder(jsonLayout("ts", "a.x", "v.1"))
	for range 5000 {
		text := []byte(sound)
		text[1+random.IntN(len(text)-2)] = sound[random.IntN(len(sound))]
		var alone, second Readings
		errAlone, errSecond := d.Decode(&alone, text), d.Decode(&second, append([]byte(sound), text...))
		require.Equal(t, errAlone == nil, errSecond == nil && second.Skipped == 0, "%s", text)
		if errAlone == nil {
			require.Equal(t, fmt.Sprint(alone.Frames, string(alone.Stamps[0].Text)), fmt.Sprint(second.Frames[2:], string(second.Stamps[1].Text)), "%s", text)
			compared++
		}
	}
	assert.Greater(t, compared, 500)
}

func TestJSONDecoderForgetsFieldsPastItsBound(t *testing.T) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, `"key%d":0,`, i)
	}
	d := NewJSONDecoder(jsonLayout("", "rms"))
	assert.Equal(t, "[1]", decodeJSON(d, "{"+text.String()+`"rms":1}`))
	assert.Less(t, len(d.root.members), 5000)
}

func TestJSONDecoderAllocatesNothing(t *testing.T) {
	d, readings := NewJSONDecoder(jsonLayout("ts", "a.x", "v.1")), Readings{}
	text := []byte(`[{"ts":1,"a":{"x":[1e-3,"2"]},"v":[0,1],"id":{"k":[1]}},{"v":[0,0.12345678901234567890],"ts":"x","a":{"x":null}}]`)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		if err := d.Decode(&readings, text); err != nil || LikenessOf(text) != WholeJSON {
			t.Fatal(err)
		}
	}))
}

func TestLikenessToJSON(t *testing.T) {
	for want, texts := range map[Likeness][]string{
		NotText:     {"{\"\x00\x00", "\x9a\x99\x99\x3e", "\xff\xff"},
		AnyText:     {"", "    ", "UUUU", "{ffA", "[", "1-2?", "{abA{abA"},
		JSONStart:   {`{"ts`, `[0.3`, `{"timestam`},
		JSONNumbers: {"7", "0.31\n", "-1e3 2", `"0.31"`, "true"},
		BrokenJSON:  {`{"ts":1`, `{"rms":0.31,}`, `{'rms': 0.31}`, `{rms:1}`, `[0.31,0.`, `ms":0.31}]`, "{\"unit\":\"\xc2"},
		WholeJSON:   {`{}`, " [1]\x00", "{\"a\":NaN}\n{\"a\":2}", "{\"unit\":\"\xb0C\"}"},
	} {
		for _, text := range texts {
			assert.Equal(t, want, LikenessOf([]byte(text)), "%q", text)
		}
	}
}

func BenchmarkJSONDecoder(b *testing.B) {
	const count = 100
	var objects, numbers []string
	for i := range count {
		numbers = append(numbers, fmt.Sprintf("%.3f", 0.3+float64(i%17)/100))
		objects = append(objects, fmt.Sprintf(`{"ts":%d,"rms":%s}`, 1767225600000+10*int64(i), numbers[i]))
	}
	for name, items := range map[string][]string{"objects": objects, "numbers": numbers} {
		b.Run(name, func(b *testing.B) {
			d, readings, text := NewJSONDecoder(jsonLayout("ts", "rms")), Readings{}, []byte("["+strings.Join(items, ",")+"]")
			for b.Loop() {
				if err := d.Decode(&readings, text); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/reading")
		})
	}
}
