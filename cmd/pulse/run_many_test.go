package main

import (
	"encoding/csv"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

// folderOf writes files, by their paths within it, into a new folder.
func folderOf(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return folder
}

func filesIn(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = textOf(t, filepath.Join(folder, name))
		}
		return err
	}))
	return files
}

// levels returns readings for alarmPipeline, which go high and low in turn.
func levels(rows, period int) string {
	var text strings.Builder
	text.WriteString("level\n")
	for i := range rows {
		fmt.Fprintf(&text, "%g\n", float64(i/period%2*2)+float64(i%7)/64)
	}
	return text.String()
}

func TestEachOfManyFilesGivesWhatItGivesAlone(t *testing.T) {
	model, files := scratchFile(t, "alarm.yaml", alarmPipeline), map[string]string{}
	for i := range 20 {
		files[fmt.Sprintf("%02d.csv", i)] = levels(3+i*37%50, 2+i)
	}
	files["00.csv"], files["01.csv"] = levels(3000, 400), levels(2000, 300) // They end last, and outgrow a spool's memory.
	folder := folderOf(t, files)
	var events, lines, rows strings.Builder
	rows.WriteString("time_s,score,file\n")
	own := map[string]string{}
	for i := range len(files) {
		path := filepath.Join(folder, fmt.Sprintf("%02d.csv", i))
		for line := range strings.Lines(invoke(t, "run", model, path).succeeds()) {
			events.WriteString(path + ": " + line)
		}
		alone := invoke(t, "run", model, path, "--to", "jsonl").succeeds()
		own[fmt.Sprintf("%02d.jsonl", i)] = alone
		for line := range strings.Lines(alone) {
			fmt.Fprintf(&lines, `{"file":%q,%s`, path, line[1:])
		}
		_, body, _ := strings.Cut(invoke(t, "run", model, path, "--port", "score").succeeds(), "\n")
		rows.WriteString(strings.ReplaceAll(body, "\n", ","+path+"\n"))
	}
	require.Equal(t, events.String(), invoke(t, "run", model, folder).succeeds())
	require.Equal(t, lines.String(), invoke(t, "run", model, folder, "--to", "jsonl").succeeds())

	table, out := scratchPath(t, "all.csv"), scratchPath(t, "out")
	require.Equal(t, events.String(), invoke(t, "run", model, folder, "-o", table).succeeds())
	require.Equal(t, rows.String(), textOf(t, table))
	invoke(t, "run", model, folder, "-o", out).succeeds()
	require.Equal(t, own, filesIn(t, out))
}

func TestAFolderOfSoundKeepsItsShapeAndLeavesOtherFilesOut(t *testing.T) {
	model, low, high := scratchFile(t, "half.yaml", halvingPipeline), toneFile(t, 8000, 1), toneFile(t, 44100, 2)
	alone := func(input string) string {
		out := scratchPath(t, "out.wav")
		invoke(t, "run", model, input, "-o", out).succeeds()
		return textOf(t, out)
	}
	folder := folderOf(t, map[string]string{
		"a.wav": textOf(t, low), "day 2/a.WAV": textOf(t, high), "b.wav": textOf(t, low), "b.wave": textOf(t, high),
		"._a.wav": "x", ".trash/c.wav": "x", "labels.csv": "a,b\n1,2\n", "README.txt": "x", "song.mp3": "x",
	})
	want := map[string]string{"a.wav": alone(low), "day 2/a.wav": alone(high), "b.wav.wav": alone(low), "b.wave.wav": alone(high)}
	out := filepath.Join(folder, "clean")
	for range 2 { // The second run must not take the outputs of the first.
		run := invoke(t, "run", model, folder, "-o", out+"/")
		run.succeeds()
		require.Contains(t, run.stderr, "left out: 3")
		require.Contains(t, run.stderr, "song.mp3")
		require.Equal(t, want, filesIn(t, out))
	}

	invoke(t, "run", model, folder, "-o", scratchPath(t, "all.wav")).fails(fault.BadOption, "give -o a folder")
	invoke(t, "run", model, folderOf(t, map[string]string{"song.mp3": "x"})).fails(fault.FileUnreadable, "holds no WAV")
	single := scratchPath(t, "one")
	invoke(t, "run", model, filepath.Join(folder, "a.wav"), "-o", single+"/").succeeds()
	require.Equal(t, map[string]string{"a.wav": want["a.wav"]}, filesIn(t, single))
}

func TestOutputsReplaceNeitherInputsNorEachOther(t *testing.T) {
	model := scratchFile(t, "alarm.yaml", alarmPipeline)
	files := map[string]string{"x/a.csv": levels(3, 1), "y/a.csv": levels(4, 1), "x/a.tsv": levels(5, 1), "x/a.csv.csv": levels(6, 1)}
	folder, out := folderOf(t, files), t.TempDir()
	x, y := filepath.Join(folder, "x"), filepath.Join(folder, "y", "a.csv")
	invoke(t, "run", model, x, y, y, "-o", out, "--to", "csv").succeeds()
	counts := map[string]int{}
	for name, text := range filesIn(t, out) {
		counts[name] = strings.Count(text, "\n") - 1
	}
	require.Equal(t, map[string]int{"x/a.csv.csv": 3, "x/a.csv-2.csv": 6, "x/a.tsv.csv": 5, "y/a.csv": 4}, counts)

	invoke(t, "run", model, x, y, "-o", y).fails(fault.BadOption, "would replace")
	invoke(t, "run", model, folder, "-o", folder, "--to", "csv").fails(fault.BadOption, "would replace", "2 of 4 files failed")
	require.Subset(t, filesIn(t, folder), files)

	labelled := folderOf(t, map[string]string{"a.wav": textOf(t, toneFile(t, 8000, 1)), "a.csv": "labels"})
	invoke(t, "run", scratchFile(t, "half.yaml", halvingPipeline), labelled, "-o", labelled, "--to", "csv").fails(fault.BadOption, "would replace")
	require.Equal(t, "labels", filesIn(t, labelled)["a.csv"])
}

func TestABadFileIsNamedAndCostsTheOthersNothing(t *testing.T) {
	model := scratchFile(t, "alarm.yaml", alarmPipeline)
	folder := folderOf(t, map[string]string{"a.csv": levels(2, 5), "b.csv": levels(200, 5) + "oops\n", "c.csv": "", "d.csv": levels(3, 5)})
	missing, table, out := filepath.Join(folder, "missing.csv"), scratchPath(t, "all.csv"), t.TempDir()
	invoke(t, "run", model, missing, folder, "-o", table).fails(fault.FileUnreadable, missing, "b.csv: line 202", "c.csv: the file is empty", "3 of 5 files failed")
	require.Equal(t, 1+2+3, strings.Count(textOf(t, table), "\n"))
	invoke(t, "run", model, folder, "-o", out).fails(fault.FileMalformed, "2 of 4 files failed")
	require.Len(t, filesIn(t, out), 2)

	older := textOf(t, table)
	invoke(t, "run", model, missing, missing+"2", "-o", table).fails(fault.FileUnreadable, "2 of 2 files failed")
	require.Equal(t, older, textOf(t, table))

	wrongFlag := invoke(t, "run", model, folder, "--port", "nothing")
	wrongFlag.fails(fault.UnknownName, `no output "nothing"`)
	require.Equal(t, 1, strings.Count(wrongFlag.stderr, "\n"))
}

func TestAFileWithOtherColumnsStaysOutOfASharedTable(t *testing.T) {
	folder := folderOf(t, map[string]string{"a.csv": levels(2, 5), "b.csv": "time,level\n2026-01-01T00:00:00.0Z,1\n2026-01-01T00:00:00.1Z,1\n"})
	run := invoke(t, "run", scratchFile(t, "alarm.yaml", alarmPipeline), folder, "--port", "score")
	run.fails(fault.InputShape, "b.csv", "write .jsonl")
	require.Equal(t, 3, strings.Count(run.stdout, "\n"))
}

func TestAFilesNameStaysText(t *testing.T) {
	model := scratchFile(t, "alarm.yaml", alarmPipeline)
	t.Chdir(folderOf(t, map[string]string{"=1+1,a.csv": levels(2, 5), "b.csv": levels(2, 5)}))
	records, err := csv.NewReader(strings.NewReader(invoke(t, "run", model, "b.csv", "=1+1,a.csv", "--port", "score").succeeds())).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"b.csv", "'=1+1,a.csv"}, []string{records[1][2], records[3][2]})
}

func TestEachFileGetsItsOwnRateAndSettings(t *testing.T) {
	model := scratchFile(t, "any.yaml", "version: 1\ninputs:\n  x: {}\nstages:\n  alarm: {type: segments, labels: [hot], threshold: 1, min_duration: 0.1}\noutputs: [alarm]\n")
	readings := func(period float64) string {
		return fmt.Sprintf("time_s,x\n0,0\n%g,2\n%g,2\n%g,0\n", period, 2*period, 3*period)
	}
	folder := folderOf(t, map[string]string{
		"slow.csv": readings(2), "fast.csv": readings(0.5), "deaf.csv": readings(2), "settings.csv": "id,alarm.threshold\nslow,1\nfast,1\ndeaf,5\n",
	})
	var want strings.Builder
	settings := filepath.Join(folder, "settings.csv")
	for _, name := range []string{"deaf.csv", "fast.csv", "slow.csv"} {
		path := filepath.Join(folder, name)
		for line := range strings.Lines(invoke(t, "run", model, path, "--settings", settings).succeeds()) {
			want.WriteString(path + ": " + line)
		}
	}
	require.Equal(t, 4, strings.Count(want.String(), "\n"))
	require.Equal(t, want.String(), invoke(t, "run", model, folder, "--settings", settings).succeeds())
}

func TestMoreFilesThanMayWaitAllRunInOrder(t *testing.T) {
	const count = 600
	if testing.Short() {
		t.Skip("it reads hundreds of files")
	}
	files := map[string]string{}
	for i := range count {
		files[fmt.Sprintf("%03d.csv", i)] = fmt.Sprintf("level\n%d\n", 2*i)
	}
	rows := invoke(t, "run", scratchFile(t, "alarm.yaml", alarmPipeline), folderOf(t, files), "--port", "score").succeeds()
	lines := strings.Split(strings.TrimSpace(rows), "\n")[1:]
	require.Len(t, lines, count)
	for i, line := range lines {
		require.True(t, strings.HasPrefix(line, fmt.Sprintf("0,%d,", i)) && strings.HasSuffix(line, fmt.Sprintf("%03d.csv", i)), line)
	}
}
