package offline

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
	"github.com/pulsed/pulsed/stream/signal"
)

// The kinds of file that hold final captions.
const (
	subRip     signal.Kind = "srt"
	webVTT     signal.Kind = "vtt"
	transcript signal.Kind = "txt"
)

// captionKind returns the kind of captions that the destination asks for, or "". A .txt file is a
// table, unless there are captions to write.
func (d Destination) captionKind(tracks []track) signal.Kind {
	kind := cmp.Or(d.Kind, signal.Kind(strings.TrimPrefix(strings.ToLower(filepath.Ext(d.Path)), ".")))
	if kind == subRip || kind == webVTT || kind == transcript && (d.Kind != "" || slices.ContainsFunc(tracks, isCaptions)) {
		return kind
	}
	return ""
}

func isCaptions(t track) bool { return t.Captions }

// withoutCaptionDetails keeps from show the events that are only steps on the way to a final caption.
func (s *session) withoutCaptionDetails(show func(pulse.Event) error, partial func(string)) func(pulse.Event) error {
	return func(e pulse.Event) error {
		switch e.Kind {
		case event.Token.String():
		case event.Partial.String():
			if partial != nil && s.live != nil {
				partial(e.Label)
			}
		default:
			return show(e)
		}
		return nil
	}
}

// subtitles writes each final caption as it comes.
type subtitles struct {
	textFile
	kind signal.Kind
	cues int
	// shownUntil is the end of the latest cue.
	shownUntil time.Duration
}

func createSubtitles(to Destination, kind signal.Kind) (sink, error) {
	file, err := to.createText()
	if err != nil {
		return nil, err
	}
	if kind == webVTT {
		if err := file.header([]byte("WEBVTT\n\n")); err != nil {
			file.Abort()
			return nil, err
		}
	}
	return &subtitles{textFile: file, kind: kind}, nil
}

func (s *subtitles) write(out pulse.Output) error {
	if out.Event.Kind != event.Final.String() {
		return nil
	}
	if s.kind == transcript {
		_, err := fmt.Fprintln(s, linePrefix(s.source())+out.Event.Label)
		return err
	}
	var text strings.Builder
	for _, c := range cuesOf(out.Event) {
		text.WriteString(s.format(c))
	}
	_, err := fmt.Fprint(s, text.String())
	return err
}

var (
	escapeVTT = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// SubRip has no escapes, so an invisible word joiner breaks up what players would take for a tag or a time.
	markupInSubRip = regexp.MustCompile(`(<)([A-Za-z/])|(\{)(\\)|(--)(>)`)
)

func (s *subtitles) format(c cue) string {
	// A cue that is too brief to read starts early, since a recogniser's times are late if anything.
	const briefest = 700 * time.Millisecond
	start, end := milliseconds(c[0].Start), milliseconds(c[len(c)-1].End)
	start = max(min(start, end-briefest), s.shownUntil)
	s.shownUntil = max(end, start+time.Millisecond)
	s.cues++
	text := strings.Join(c.lines(), "\n")
	if s.kind == webVTT {
		return fmt.Sprintf("%s --> %s\n%s\n\n", timecode(start, '.'), timecode(s.shownUntil, '.'), escapeVTT.Replace(text))
	}
	text = markupInSubRip.ReplaceAllString(text, "$1$3$5\u2060$2$4$6")
	return fmt.Sprintf("%d\n%s --> %s\n%s\n\n", s.cues, timecode(start, ','), timecode(s.shownUntil, ','), text)
}

// milliseconds rounds down, so that no cue ends after the input, but forgives the rounding of a decimal.
func milliseconds(seconds float64) time.Duration {
	return time.Duration(math.Floor(seconds*1000+1e-6)) * time.Millisecond
}

func timecode(t time.Duration, decimalMark rune) string {
	return fmt.Sprintf("%02d:%02d:%02d%c%03d", t/time.Hour, t/time.Minute%60, t/time.Second%60, decimalMark, t/time.Millisecond%1000)
}
