package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRunGivesEachDeviceItsRow(t *testing.T) {
	model, table := scratchFile(t, "heat.yaml", heatAlarm), scratchFile(t, "limits.csv", "Device;alarm.threshold;Notes\na;2,5;old\nb;4,5;\n")
	run := func(name, text string) invocation {
		return launch(t, nil, "run", model, scratchFile(t, name, text), "--settings", table).wait()
	}
	scores := func(ran invocation) string {
		require.Zero(t, ran.status, ran.stderr)
		return regexp.MustCompile(`(?m)^.*heat +`).ReplaceAllString(ran.stdout, "")
	}
	fleet := run("log.csv", "time,device,heat\n0,a,2\n0,b,2\n0,c,2\n1,a,3\n1,b,3\n1,c,3\n2,a,5\n2,b,5\n2,c,100\n")
	require.Equal(t, "3.00  a\n5.00  b\n100.00  c\n", scores(fleet))
	require.Contains(t, fleet.stderr, `"Notes"`)
	require.Equal(t, "5.00\n", scores(run("b.csv", "heat\n3\n5\n")))
	require.Contains(t, run("z.csv", "heat\n3\n5\n").stderr, `no row for "z"`)
	require.Contains(t, run("log.csv", "time,device,heat\n0,A,2\n0,B,2\n1,A,2\n1,B,2\n").stderr, "none of the devices")
}

func TestRunTellsOfARowThatMissesItsDevice(t *testing.T) {
	const composed, decomposed = "k\u00fchler", "ku\u0308hler"
	model := scratchFile(t, "heat.yaml", heatAlarm)
	run := func(id, device string) invocation {
		table := scratchFile(t, "limits.csv", "id,alarm.threshold\na,9\nretired,1\n"+id+",2.5\n")
		log := scratchFile(t, "log.csv", "time,device,heat\n0,a,2\n0,"+device+",2\n1,a,3\n1,"+device+",3\n")
		ran := launch(t, nil, "run", model, log, "--settings", table).wait()
		require.Zero(t, ran.status, ran.stderr)
		return ran
	}
	for id, device := range map[string]string{composed: decomposed, decomposed: composed, "b": "b"} {
		ran := run(id, device)
		require.Contains(t, ran.stdout, "3.00", id)
		require.NotContains(t, ran.stderr, "limits.csv", id)
	}
	ran := run("Pump7", "pump7")
	require.Empty(t, ran.stdout)
	require.Contains(t, ran.stderr, `1, such as "Pump7" for "pump7"`)
}
