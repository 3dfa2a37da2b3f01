package models

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
)

const weights = "the model's weights"

var pin = fmt.Sprintf("%x", sha256.Sum256([]byte(weights)))

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// serve returns a store that can reach only the handler, and a pinned file there.
func serve(t *testing.T, handler http.HandlerFunc) (Store, File) {
	t.Setenv("PULSE_MODELS", "")
	t.Setenv("PULSE_OFFLINE", "")
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client := &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		if r.URL.Host != server.Listener.Addr().String() {
			return nil, fmt.Errorf("no route to %s", r.URL.Host)
		}
		return server.Client().Transport.RoundTrip(r)
	})}
	return Store{Cache: t.TempDir(), Client: client}, File{Model: "m", Name: "a.onnx", URL: server.URL + "/a.onnx", SHA256: pin}
}

func put(t *testing.T, content string, path ...string) string {
	joined := filepath.Join(path...)
	require.NoError(t, os.MkdirAll(filepath.Dir(joined), 0o700))
	require.NoError(t, os.WriteFile(joined, []byte(content), 0o600))
	return joined
}

func TestOrderOfLookUp(t *testing.T) {
	var requests atomic.Int32
	store, file := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, weights)
	})
	var bar bytes.Buffer
	store.Progress, store.Dir = &bar, t.TempDir()
	fetch := func(wantPath string, wantRequests int32) {
		t.Helper()
		path, err := store.Fetch(t.Context(), file)
		require.NoError(t, err)
		assert.Equal(t, wantPath, path)
		assert.Equal(t, wantRequests, requests.Load())
	}
	cached := filepath.Join(store.Cache, "m", "a.onnx")
	fetch(cached, 1)
	assert.Contains(t, bar.String(), "100%")
	fetch(cached, 1)
	put(t, "damaged", cached)
	fetch(cached, 2)
	assert.Equal(t, pin, digestOf(cached))
	fetch(put(t, "the user's own", store.Dir, "m", "a.onnx"), 2)
}

func TestFailedDownloadsLeaveNothing(t *testing.T) {
	flushed := func(w http.ResponseWriter, body string) {
		fmt.Fprint(w, body)
		w.(http.Flusher).Flush()
	}
	for cause, c := range map[string]struct {
		want    error
		handler http.HandlerFunc
	}{
		"404":           {fault.DownloadFailed, http.NotFound},
		"have SHA-256":  {fault.BadChecksum, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "other") }},
		"an empty file": {fault.DownloadFailed, func(http.ResponseWriter, *http.Request) {}},
		"after 3 bytes": {io.ErrUnexpectedEOF, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "19")
			fmt.Fprint(w, weights[:3])
		}},
		"larger than":  {fault.DownloadFailed, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "101") }},
		"limit of 100": {fault.DownloadFailed, func(w http.ResponseWriter, _ *http.Request) { flushed(w, strings.Repeat("x", 101)) }},
		"not finished after": {context.DeadlineExceeded, func(w http.ResponseWriter, r *http.Request) {
			flushed(w, "the")
			<-r.Context().Done()
		}},
	} {
		store, file := serve(t, c.handler)
		store.MaxBytes = 100
		if cause == "not finished after" {
			store.Timeout = 50 * time.Millisecond
		}
		file.URL += "?token=secret"
		_, err := store.Fetch(t.Context(), file)
		require.ErrorIs(t, err, c.want, cause)
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "put it at "+filepath.Join(store.Cache, "m", "a.onnx"))
		assert.NotContains(t, err.Error(), "secret")
		require.NoError(t, filepath.WalkDir(store.Cache, func(path string, entry fs.DirEntry, err error) error {
			assert.True(t, entry.IsDir(), path)
			return err
		}))
	}
}

func TestAKnownFileIsTriedAtItsAuthorsAddressesFirst(t *testing.T) {
	var asked []string
	answers := map[string]string{}
	store, local := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.URL.Path)
		if answer, found := answers[r.URL.Path]; found {
			fmt.Fprint(w, answer)
		} else {
			http.NotFound(w, r)
		}
	})
	// Every request goes to the test's server, with the host that it was meant for in its path.
	onlyLocal := store.Client
	store.Client = &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		return onlyLocal.Get(strings.TrimSuffix(local.URL, local.Name) + r.URL.Host + r.URL.Path)
	})}
	file := knownFiles()["openwakeword/alexa_v0.1.onnx"]
	file.SHA256 = pin
	addresses := []string{
		"/github.com/dscripka/openWakeWord/releases/download/v0.5.1/alexa_v0.1.onnx",
		"/media.githubusercontent.com/media/dscripka/openWakeWord/5337cb1fff0c6f26d8a55414020e3b7b46e969c8/openwakeword/resources/models/alexa_v0.1.onnx",
		"/raw.githubusercontent.com/dscripka/openWakeWord/db05bf22402f0aa17a939b0ad9206ab23e2341d7/openwakeword/resources/models/alexa_v0.1.onnx",
	}

	answers[addresses[0]] = "other weights"
	_, err := store.Fetch(t.Context(), file)
	require.ErrorIs(t, err, fault.BadChecksum)
	for _, address := range addresses {
		assert.ErrorContains(t, err, address)
	}
	for serving := len(addresses) - 1; serving >= 0; serving-- {
		asked, answers[addresses[serving]], store.Cache = nil, weights, t.TempDir()
		path, err := store.Fetch(t.Context(), file)
		require.NoError(t, err)
		assert.Equal(t, pin, digestOf(path))
		assert.Equal(t, addresses[:serving+1], asked)
	}
}

func TestURLs(t *testing.T) {
	store, file := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "page" {
			fmt.Fprint(w, "<html>")
		}
		fmt.Fprint(w, weights+r.URL.RawQuery)
	})
	first, err := store.Resolve(t.Context(), file.URL+"#sha256="+pin, "")
	require.NoError(t, err)
	assert.Equal(t, "a.onnx", filepath.Base(first))
	second, err := store.Resolve(t.Context(), file.URL+"?2", "")
	require.NoError(t, err)
	assert.NotEqual(t, digestOf(first), digestOf(second))

	_, err = store.Resolve(t.Context(), file.URL+"?3#sha256="+pin, "")
	assert.ErrorIs(t, err, fault.BadChecksum)
	_, err = store.Resolve(t.Context(), file.URL+"?page", "")
	assert.ErrorContains(t, err, "web page")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = store.Fetch(ctx, file)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestBadRecords(t *testing.T) {
	store, good := serve(t, http.NotFound)
	for _, file := range []File{{}, {"..", "a", good.URL, pin}, {"m", "../a", good.URL, pin}, {"m", "a", good.URL, "abc"}, {"m", "a", "file:///a", pin}} {
		_, err := store.Fetch(t.Context(), file)
		assert.ErrorIs(t, err, fault.BadOption, file)
	}
}

func TestResolveWithoutDownloading(t *testing.T) {
	store, _ := serve(t, http.NotFound)
	store.Offline = true
	base, dir := t.TempDir(), t.TempDir()
	t.Setenv("PULSE_MODELS", dir)
	local, silero := put(t, "", base, "folder", "own.onnx"), put(t, "", dir, "silero-vad", "silero_vad.onnx")
	for reference, want := range map[string]string{
		local: local, "folder/own.onnx": local, "folder": filepath.Dir(local), "mine/x.onnx": put(t, "", dir, "mine", "x.onnx"),
		"silero-vad": silero, "silero-vad/silero_vad.onnx": silero,
	} {
		path, err := store.Resolve(t.Context(), reference, base)
		require.NoError(t, err)
		assert.Equal(t, want, path)
	}
	for reference, cause := range map[string]string{
		"silero_vad":        "the known ones are silero-vad, ",
		"dtln":              "name one, such as dtln/model_1.onnx",
		"dtln/model_2.onnx": "or at " + filepath.Join(dir, "dtln", "model_2.onnx"),
	} {
		_, err := store.Resolve(t.Context(), reference, base)
		assert.ErrorContains(t, err, cause)
	}
	_, err := Lookup("gtcnr")
	assert.ErrorContains(t, err, "are gtcrn, ")
}

func TestCatalogue(t *testing.T) {
	for _, model := range Catalogue() {
		assert.Equal(t, model.Licence != "MIT" && model.Licence != "Apache-2.0", model.NonCommercial, model.Name)
		for _, file := range model.Files {
			require.NoError(t, file.validate())
			assert.Regexp(t, `^https://(raw\.githubusercontent\.com/[^/]+/[^/]+/[0-9a-f]{40}|github\.com/[^/]+/[^/]+/releases/download/v[\d.]+)/`, file.URL)
		}
	}
}

func TestPinsMatchThePublishedFiles(t *testing.T) {
	for _, file := range knownFiles() {
		assert.Equal(t, file.SHA256, digestOf(testkit.Corpus(t, "published", file.Model, file.Name)), file.Name)
	}
}
