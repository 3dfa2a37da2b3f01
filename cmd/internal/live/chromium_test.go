package live_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

type params = map[string]any

// A tab drives headless Chromium through the DevTools protocol, over a pair of pipes.
type tab struct {
	t        *testing.T
	commands *os.File
	pipe     *os.File
	replies  *bufio.Reader
	session  string
	lastID   int

	// requested has the URL of each request, and complaints each exception and breach of the content policy.
	requested, complaints []string
	// feeds holds the ids of the requests for the feed that are still open.
	feeds map[string]bool
}

func openTab(t *testing.T) *tab {
	path, err := exec.LookPath("chromium")
	switch {
	case testing.Short():
		t.Skip("it starts a browser")
	case err != nil:
		t.Skip("chromium is not on PATH")
	case runtime.GOOS == "windows":
		t.Skip("a child cannot be given extra pipes on Windows")
	}
	// Not t.TempDir, which fails the test if one of Chromium's helpers is still writing there.
	profile, err := os.MkdirTemp("", "pulse-chromium")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	browser := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--window-size=1280,900",
		"--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server")
	if os.Geteuid() == 0 {
		browser.Args = append(browser.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	require.NoError(t, err)
	replies, theirReplies, err := os.Pipe()
	require.NoError(t, err)
	browser.ExtraFiles = []*os.File{theirCommands, theirReplies}
	require.NoError(t, browser.Start())
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		commands.Close() // Chromium quits when its pipes close.
		replies.Close()
		defer time.AfterFunc(5*time.Second, func() { _ = browser.Process.Kill() }).Stop()
		_ = browser.Wait()
	})

	b := &tab{t: t, commands: commands, pipe: replies, replies: bufio.NewReader(replies), feeds: map[string]bool{}}
	var opened struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &opened)
	b.call("Target.attachToTarget", params{"targetId": opened.TargetID, "flatten": true}, &opened)
	b.session = opened.SessionID
	for _, domain := range []string{"Runtime", "Network", "Log"} {
		b.call(domain+".enable", nil, nil)
	}
	return b
}

// try sends a command, and notes the events that come before its reply. It returns Chromium's refusal, if any.
func (b *tab) try(method string, arguments params, result any) (refusal string) {
	b.t.Helper()
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, arguments})
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	require.NoError(b.t, err)
	require.NoError(b.t, b.pipe.SetReadDeadline(time.Now().Add(servicetest.Patience)))
	for {
		data, err := b.replies.ReadBytes(0)
		require.NoError(b.t, err, "Chromium does not answer %s", method)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				RequestID string
				Request   struct{ URL string }
				Entry     struct{ Source string }
			}
		}
		require.NoError(b.t, json.Unmarshal(data[:len(data)-1], &message))
		switch {
		case message.ID == b.lastID:
			if result != nil && message.Error == nil {
				require.NoError(b.t, json.Unmarshal(message.Result, result))
			}
			return string(message.Error)
		case message.Method == "Network.requestWillBeSent":
			b.requested = append(b.requested, message.Params.Request.URL)
			if strings.Contains(message.Params.Request.URL, "/feed?") {
				b.feeds[message.Params.RequestID] = true
			}
		case message.Method == "Network.loadingFinished" || message.Method == "Network.loadingFailed":
			delete(b.feeds, message.Params.RequestID)
		case message.Method == "Runtime.exceptionThrown" || message.Params.Entry.Source == "security":
			b.complaints = append(b.complaints, string(data))
		}
	}
}

func (b *tab) call(method string, arguments params, result any) {
	b.t.Helper()
	require.Empty(b.t, b.try(method, arguments, result), method)
}

func (b *tab) visit(url string) { b.call("Page.navigate", params{"url": url}, nil) }

// value returns an expression's value, or nil if it throws or the page is still loading.
func (b *tab) value(expression string) any {
	b.t.Helper()
	var reply struct{ Result struct{ Value any } }
	b.try("Runtime.evaluate", params{"expression": expression, "returnByValue": true}, &reply)
	return reply.Result.Value
}

func (b *tab) await(condition string) {
	b.t.Helper()
	for start := time.Now(); b.value("Boolean("+condition+")") != true; time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > servicetest.Patience {
			b.t.Fatalf("never true: %s\ncomplaints: %q\nthe page says:\n%s", condition, b.complaints, b.value("document.body.innerText"))
		}
	}
}

func (b *tab) awaitOpenFeeds(count int) {
	b.t.Helper()
	for start := time.Now(); len(b.feeds) != count; time.Sleep(50 * time.Millisecond) {
		require.Less(b.t, time.Since(start), servicetest.Patience, "%d feeds are open", len(b.feeds))
		b.value("0") // Events are read only on the way to a reply.
	}
}

// awaitText waits until the element with an id is visible and shows the text.
func (b *tab) awaitText(id, text string) {
	b.t.Helper()
	quoted, _ := json.Marshal(text)
	element := `document.getElementById("` + id + `")`
	b.await(element + ".checkVisibility() && " + element + ".innerText.includes(" + string(quoted) + ")")
}

// click presses the mouse on the middle of the element that an expression gives.
func (b *tab) click(element string) {
	b.t.Helper()
	b.await(element + ".checkVisibility()")
	box := b.value(element + ".getBoundingClientRect().toJSON()").(params)
	x, y := box["x"].(float64)+box["width"].(float64)/2, box["y"].(float64)+box["height"].(float64)/2
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", params{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}, nil)
	}
}

// submit types text into the field with an id, and clicks its form's button.
func (b *tab) submit(id, text string) {
	b.t.Helper()
	field := `document.getElementById("` + id + `")`
	b.click(field)
	b.call("Input.insertText", params{"text": text}, nil)
	b.click(field + `.form.querySelector("button")`)
}
