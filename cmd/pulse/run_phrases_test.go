package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRunWarnsOnceOfPhrasesPastTheCap(t *testing.T) {
	model := scratchFile(t, "beeps.yaml", `version: 1
inputs:
  sensor: {rate: 10}
stages:
  beeps: {type: triggers, labels: a}
  found: {type: phrases, file: elsewhere.txt, max_matches: 2}
outputs: [found]
`)
	lexicon := "found.file=" + scratchFile(t, "lexicon.txt", "a,1\n")
	for beeps, warnings := range map[int]int{2: 0, 5: 1} {
		got := invoke(t, "run", model, scratchFile(t, "in.csv", "level\n"+strings.Repeat("0\n1\n", beeps)), "--override", lexicon, "--to", "jsonl")
		require.Equal(t, 2, strings.Count(got.succeeds(), `"phrase"`))
		require.Equal(t, warnings, strings.Count(got.stderr, "max_matches"), got.stderr)
	}
}
