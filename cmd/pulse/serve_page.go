package main

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"
)

const uiTokenVariable = "PULSE_UI_TOKEN"

func registerUIToken(flags *pflag.FlagSet, token *string) {
	flags.StringVar(token, "ui-token", "", "the `TOKEN` that the live page asks for; needed beyond loopback (or $"+uiTokenVariable+")")
}

// uiToken falls back on the environment here, since --help would print a flag's default.
func uiToken(flag string) string { return cmp.Or(flag, os.Getenv(uiTokenVariable)) }
