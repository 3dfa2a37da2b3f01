package main

import (
	"cmp"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsed/pulsed/internal/natsconn"
)

// natsFlags say which server to use, and as whom. They are named as the NATS tools name them.
type natsFlags struct {
	url  string
	auth natsconn.Auth
}

type authFlag struct {
	value                 *string
	name, variable, usage string
}

func (f *natsFlags) authFlags() []authFlag {
	return []authFlag{
		{&f.auth.User, "user", "NATS_USER", "user `NAME`"},
		{&f.auth.Password, "password", "NATS_PASSWORD", "the user's `PASSWORD`"},
		{&f.auth.Token, "token", "NATS_TOKEN", "authentication `TOKEN`"},
		{&f.auth.Creds, "creds", "NATS_CREDS", "credentials `FILE`"},
		{&f.auth.NKey, "nkey", "NATS_NKEY", "`FILE` with a user's NKey seed"},
		{&f.auth.TLSCert, "tlscert", "NATS_CERT", "TLS certificate `FILE`"},
		{&f.auth.TLSKey, "tlskey", "NATS_KEY", "TLS private key `FILE`"},
		{&f.auth.TLSCA, "tlsca", "NATS_CA", "`FILE` with the TLS authority that the other side must be signed by"},
	}
}

func (f *natsFlags) register(flags *pflag.FlagSet, urlUsage string) {
	flags.StringVar(&f.url, "nats", "", urlUsage)
	for _, flag := range f.authFlags() {
		flags.StringVar(flag.value, flag.name, "", flag.usage+" (or $"+flag.variable+")")
	}
	flags.BoolVar(&f.auth.TLSFirst, "tlsfirst", false, "shake hands for TLS before the server's greeting")
}

// credentials falls back on the environment here, since --help would print a flag's default.
func (f *natsFlags) credentials() natsconn.Auth {
	for _, flag := range f.authFlags() {
		*flag.value = cmp.Or(*flag.value, os.Getenv(flag.variable))
	}
	return f.auth
}

func serviceLogger(command *cobra.Command, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if verbose, _ := command.Flags().GetBool("verbose"); verbose {
		options.Level = slog.LevelDebug
	}
	w := command.ErrOrStderr()
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
