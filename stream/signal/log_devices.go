package signal

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/pulsed/pulsed/stream/timestamp"
)

const (
	noDevice = "none"
	// maxLabelColumns bounds the columns of text that are looked into.
	maxLabelColumns = 8
)

const deviceWords = `(?:device|dev|sensor|machine|station|asset|node|mote|host|pump|meter|logger|equipment|vehicle|turbine)`

var (
	// A column of numbers needs the clearer name, since "sensor" and "pump" may be values.
	numberedDevice = regexp.MustCompile(`^(?:device|machine|station|imei|(?:` + deviceWords + `|unit)(?:id|no|nr|num|number|name|serial|eui)|serial(?:no|number)?)$`)
	namedDevice    = regexp.MustCompile(`^` + deviceWords + `$`)
	numberedPlace  = regexp.MustCompile(`^(?:` + deviceWords + `|unit|motor|channel|probe|tag|address|line|site|plant|room|zone)$`)
	identifier     = regexp.MustCompile(`(?i:^|[^a-z])(?i:id)$|[a-z]I[dD]$`)
	// Weekdays and shifts take turns as devices do.
	calendarName = regexp.MustCompile(`day|week|month|season|shift|^dow$`)
	stateWord    = regexp.MustCompile(`(?i)^"?(?:on|off|true|false|yes|no|open|closed|run|running|stop|stopped|idle|standby|ok|normal|fault)"?$`)
)

// A labelColumn is a column that may name the readings' devices. It is sure if its name says so, and
// signal if it may as well be a channel.
type labelColumn struct {
	name         string
	sure, signal bool
}

// labelNamed reports whether a column of text, or of numbers, may name devices. The value is one of its own.
func labelNamed(name, value string, text bool) (_ labelColumn, may bool) {
	key := simplify(name)
	sure := (numberedDevice.MatchString(key) || text && namedDevice.MatchString(key)) && !stateWord.MatchString(value)
	may = sure || text && !calendarName.MatchString(key) || identifier.MatchString(name)
	return labelColumn{name, sure, !may}, may || numberedPlace.MatchString(key) && !strings.ContainsAny(value, ".,")
}

// splitDevice takes apart "column,column=device".
func splitDevice(option string) (columns []string, only string) {
	names, only, _ := strings.Cut(option, "=")
	if names == "" {
		return nil, only
	}
	return strings.Split(names, ","), only
}

func declaredLabels(names []string) (labels []labelColumn) {
	for _, name := range names {
		labels = append(labels, labelColumn{name: name, sure: true})
	}
	return labels
}

// deviceOf joins a record's labels as the words of a stream's id are joined.
func deviceOf(r record, labels []int) string {
	if len(labels) == 1 {
		return r.labels[labels[0]]
	}
	words := make([]string, len(labels))
	for i, label := range labels {
		words[i] = r.labels[label]
	}
	return strings.Join(words, ".")
}

// chooseDevice takes the columns that the option names.
func (l *Log) chooseDevice(option string, labels []labelColumn, times *timeColumn) {
	declared, only := splitDevice(option)
	if declared == nil {
		l.labels = l.findDevice(labels, times)
	}
	var names []string
	for i, label := range labels {
		if declared != nil {
			l.labels = append(l.labels, i)
		}
		if slices.Contains(l.labels, i) {
			names = append(names, label.name)
		}
	}
	if len(names) > 0 {
		l.Device, l.only = strings.Join(names, ","), only
	}
}

// findDevice takes a column whose name says so, and those that explain why the times do not advance evenly.
// It may take two to tell, as with the same pumps on several lines.
func (l *Log) findDevice(labels []labelColumn, times *timeColumn) (chosen []int) {
	if sure := slices.IndexFunc(labels, func(c labelColumn) bool { return c.sure }); sure >= 0 {
		chosen = []int{sure}
	}
	if times == nil || len(labels) == len(chosen) {
		return chosen
	}
	together := l.splitBy(chosen, times.times)
	try := func(more ...int) {
		finer := slices.Compact(slices.Sorted(slices.Values(append(more, chosen...))))
		if apart := l.splitBy(finer, times.times); apart.explains(together) || chosen == nil && !labels[more[0]].signal && apart.takesTurns() {
			chosen, together = finer, apart
		}
	}
	for i := range labels {
		try(i)
	}
	for i := range labels {
		for k := 0; k < i && chosen == nil && together.unevenness > evenEnough; k++ {
			try(k, i)
		}
	}
	return chosen
}

// evenEnough is an unevenness that calls for no explanation.
const evenEnough = 0.005

// A split is how the first readings' times look, once some labels have shared them out among devices.
type split struct {
	course
	// turns counts the readings that follow another device's, and most those of the busiest.
	readings, devices, turns, most int
	// unevenness is the mean share, up to 1, by which a step misses its device's usual one.
	unevenness float64
}

func (l *Log) splitBy(labels []int, times []timestamp.Time) split {
	s := split{course: l.courseOf(times, labels, false)}
	own, before := map[string][]int64{}, ""
	for i, r := range l.ahead {
		if !times[i].Stated {
			continue
		}
		device := deviceOf(r, labels)
		if s.readings > 0 && device != before {
			s.turns++
		}
		own[device], before, s.readings = append(own[device], times[i].Nanos), device, s.readings+1
	}
	var misses []float64
	for _, steps := range own {
		s.devices, s.most = s.devices+1, max(s.most, len(steps))
		for i := 1; i < len(steps); i++ {
			steps[i-1] = max(steps[i]-steps[i-1], steps[i-1]-steps[i])
		}
		if steps = steps[:len(steps)-1]; len(steps) > 0 {
			usual := float64(median(steps))
			for _, step := range steps {
				misses = append(misses, min(max(math.Abs(float64(step)-usual), 1)/max(usual, 1), 1))
			}
		}
	}
	slices.Sort(misses) // The sum must not depend on the order of the map.
	for _, miss := range misses {
		s.unevenness += miss / float64(len(misses))
	}
	return s
}

func (s split) reversals() int { return min(s.forward, s.back) }

// advances reports whether there are several devices, whose times each run one way.
func (s split) advances() bool {
	steps := s.readings - s.devices
	return s.devices > 1 && 2*steps >= s.readings && 10*(s.reversals()+s.still) <= steps
}

// explains reports whether the devices' times are in better order than those of a coarser split. A state
// that lasts a while does not pass, even if the pace changes with it, and nor does one that flickers.
func (s split) explains(together split) bool {
	goesBack := together.reversals()-s.reversals() >= max((s.turns-together.turns)/4, s.devices-together.devices, 1)
	mixed := 2*s.turns >= s.readings-s.most && s.readings >= 3*s.devices
	evener := together.unevenness > evenEnough && 2*s.unevenness < together.unevenness
	return s.devices > together.devices && s.advances() && (goesBack || mixed && evener)
}

// takesTurns reports whether devices alternate, each at an even pace.
func (s split) takesTurns() bool {
	return s.advances() && 10*s.turns > 8*s.readings && s.readings >= 3*s.devices && s.even()
}

// LooseName returns the same text for two names of devices, if one may be a slip for the other.
func LooseName(device string) string {
	return strings.ToLower(strings.TrimFunc(norm.NFKC.String(device), func(c rune) bool { return unicode.IsSpace(c) || unicode.IsPunct(c) }))
}

// warnOfTwin tells of a new device whose name may be a slip for another's.
func (l *Log) warnOfTwin(r Reading) {
	key := LooseName(r.Device)
	if twin, exists := l.spellings[key]; exists {
		l.reader.warn("line %d: %.64q is a device of its own, though it is spelt much like %.64q", r.Line, r.Device, twin)
	} else if r.Device == "" && l.Device != "" {
		l.reader.warn("line %d: readings with nothing in %q are a device of their own", r.Line, l.Device)
	}
	l.spellings[key] = r.Device
}

// JSONDevices tells the device of JSON readings that are passed on without being decoded.
type JSONDevices struct {
	fields  []string
	only    string
	settled bool
}

// NewJSONDevices takes what ReadOptions.Device does. By default it looks for a field whose name says that it is the device.
func NewJSONDevices(option string) *JSONDevices {
	if option == noDevice {
		return &JSONDevices{settled: true}
	}
	fields, only := splitDevice(option)
	return &JSONDevices{fields, only, fields != nil}
}

// Of returns a reading's device, or "", and whether the option chooses it.
func (d *JSONDevices) Of(reading []byte) (device string, chosen bool) {
	if !d.settled {
		labels := jsonLabels(reading, JSONLayout{})
		if i := slices.IndexFunc(labels, func(c labelColumn) bool { return c.sure }); i >= 0 {
			d.fields = []string{labels[i].name}
		}
		d.settled = true
	}
	words := make([]string, len(d.fields))
	for i, field := range d.fields {
		words[i] = jsonLabel(reading, field)
	}
	device = strings.Join(words, ".")
	return device, d.only == "" || device == d.only
}
