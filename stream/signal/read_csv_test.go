package signal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

func readCSV(text string, options ReadOptions) (*Reader, []float32, error) {
	return readPiped([]byte(text), "in.csv", options)
}

var csvForms = map[string]string{
	"clean":           "time,accel_x,y\n0,1.5,-2\n0.25,1000.5,4\n",
	"windows":         "\ufefftime,accel_x,y\r\n0,1.5,-2\r\n0.25,1000.5,4",
	"spreadsheet":     "sep=;\nTime;Accel X;Y;\n0;1,5;−2;\n;;;\n0,25;1.000,5;4;\n;;;\n",
	"quoted decimals": "time, accel_x, y\n0, \"1,5\", -2\n\"0,25\", \"1\u00a0000,5\", 4\n",
	"titles":          "The 5\" pump, run 2\nRate,4\n\ntime,accel_x,y\n0,1.5,-2\n   \n0.25,\"1,000.5\",4\n",
	"units row":       "time\taccel_x\ty\nms\tg\tg\n0\t1.5\t-2\n250\t1.0005e3\t4\n",
	"group names":     ",sensor,sensor\nt (s),accel_x [g],y\n0,1.5,-2\n0.25,1000.5,4\n",
	"numpy":           "# t accel_x y\n0  1.5 -2\n# a remark\n0.25 1000.5  4\n",
	"pandas":          ",accel_x,state,y,when\n0,1.5,ok,-2,2024-01-31T23:59:59.75Z\n1,1000.5,\"a\nb\",4,2024-02-01T00:00:00Z\n",
	"twelve hours":    "Date,accel_x,y\n1/2/2024 11:59:59.75 PM,1.5,-2\n1/3/2024 12:00:00.00 AM,1000.5,4\n",
	"unix time":       "timestamp,accel_x,y\n1700000000000,1.5,-2\n1700000000250,1000.5,4\n",
}

func TestCSVFormsGiveOneResult(t *testing.T) {
	for name, text := range csvForms {
		r, samples, err := readCSV(text, ReadOptions{})
		require.NoError(t, err, name)
		assert.Equal(t, []float32{1.5, -2, 1000.5, 4}, samples, name)
		assert.Equal(t, 4.0, r.Rate, name)

		_, samples, err = readCSV(text, ReadOptions{Columns: []string{"y", "accel_x"}})
		require.NoError(t, err, name)
		assert.Equal(t, []float32{-2, 1.5, 4, 1000.5}, samples, name)
	}
}

func TestCSVWithoutNames(t *testing.T) {
	for _, text := range []string{"1,2\n3,4\n", ",0,1\n0,1,2\n1,3,4\n", "10:00:00,1,2\n10:00:01,3,4\n"} {
		_, samples, err := readCSV(text, ReadOptions{})
		require.NoError(t, err, text)
		assert.Equal(t, []float32{1, 2, 3, 4}, samples, text)
	}
}

func TestCSVFaultsNameLineValueAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"x,y\noff,2\n3,4\n5,6\n":                     `input.malformed: in.csv: line 2, column "x": "off" is not a number; correct it, or leave`,
		"x,y\n1,2\nx,y\n3,4\n5,6\n":                  `line 3, column "x": "x"`,
		"x,y\n1,2\n1_0,1e39\n3,4\n":                  `"1_0" is not a number`,
		"x,y\n1,2\n1,1e39\n":                         "too large for float32",
		"x;y\n1.234;2\n":                             `input.ambiguous: in.csv: line 2, column "x": "1.234" may have a decimal mark or a thousands`,
		"x,y\n\"1,234\",2\n":                         "--decimal",
		"x;y\n1.5;2\n1,5;2\n":                        `line 3, column "x": "1,5" has a different decimal mark`,
		"x\n1,5\n2,5\n":                              "line 2 has 2 cells",
		"x,y,t\n1,2,0.1\n1,0.2\n1,2,0.3\n":           "line 3 has 2 cells",
		"t,x\n0.1,1\n0.2,1\n3x,2\n":                  `line 4, column "t": "3x" is not a time`,
		"id,x\na,1\nb,1\nTotal,2\n":                  "line 4 starts with \"Total\"",
		"x,note\n1,a\n2,a\n3,a\n4,\"open\n5,b\n":     "line 5: ",
		"x,y\n":                                      "no rows of numbers",
		"\n\n":                                       "empty",
		strings.Repeat("1,", 5000) + "1":             "input.too_large",
		"x\n1\n" + strings.Repeat("1", 1<<20+10):     "line 3 is past the limit",
		"x\n" + strings.Repeat("1\n", 500) + "one\n": "line 502",
	} {
		r, err := NewReader(strings.NewReader(text), "in.csv", ReadOptions{})
		if err == nil {
			_, err = drain(r)
		}
		assert.ErrorContains(t, err, want, "%.40q", text)
	}
}

func TestCSVOptionsSettleDoubt(t *testing.T) {
	for want, options := range map[float32]ReadOptions{1.234: {Separator: ';', Decimal: ','}, 1234: {Separator: ';', Decimal: '.'}} {
		_, samples, err := readCSV("x\n1,234\n", options)
		require.NoError(t, err)
		assert.Equal(t, []float32{want}, samples)
	}
	_, _, err := readCSV("x,accel_y\n1,2\n", ReadOptions{Columns: []string{"acel_y"}})
	require.ErrorIs(t, err, fault.UnknownName)
	assert.ErrorContains(t, err, "it has accel_y, x")
	_, _, err = readCSV("x,x\n1,2\n", ReadOptions{Columns: []string{"x"}})
	assert.ErrorIs(t, err, fault.FileAmbiguous)
}

func timedCSV(name, format string, time func(row float64) float64) string {
	text := name + ",x\n"
	for row := range 300 {
		text += fmt.Sprintf(format+",1\n", time(float64(row)))
	}
	return text
}

func TestCSVRate(t *testing.T) {
	for _, c := range []struct {
		name, format      string
		start, step, want float64
	}{
		{"time", "%.3f", 0, 1.0 / 128, 128},
		{"time", "%.6f", 0, 1.0 / 22050, 22050},
		{"time", "%.4f", 1.7e9, 1.0 / 12.5, 12.5},
		{"Time (ms)", "%.0f", 5, 1000.0 / 104, 104},
		{"t_s", "%.0f", 0, 60, 1.0 / 60},
		{"time", "%.0f", 0, 10, 0},
		{"time", "%.8f", 45352.5, 1.0 / 86400, 0},
		{"time_s", "%.1f", 9, -0.1, 0},
	} {
		r, _, err := readCSV(timedCSV(c.name, c.format, func(row float64) float64 { return c.start + row*c.step }), ReadOptions{})
		require.NoError(t, err)
		assert.Equal(t, c.want, r.Rate, c)
		assert.Equal(t, c.want == 0, len(r.Warnings()) > 0, c)
	}
}

func TestCSVWarnsOfGaps(t *testing.T) {
	r, samples, err := readCSV(timedCSV("time_s", "%.0f", func(row float64) float64 { return row + float64(int(row)/200) }), ReadOptions{})
	require.NoError(t, err)
	assert.Len(t, samples, 300)
	assert.Equal(t, []string{"in.csv: line 202: time jumps to 3m21s, but rows are read as evenly spaced"}, r.Warnings())
}

func FuzzCSV(f *testing.F) {
	for _, text := range csvForms {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkAnyInput(t, data, CSV) })
}
