// Package wire is the service's protocol as it stands in NATS subjects and headers.
//
// It is an inner package: its names may change in any release.
package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/naming"
)

// The default prefixes.
const (
	DefaultIn  = "signal"
	DefaultOut = "result"
)

const (
	maxPrefix = 128
	// private is the first token of every subject that durable mode keeps for itself.
	private = "_PULSE"
)

// CheckPrefixes returns a coded error if a prefix is malformed, or lies within another.
func CheckPrefixes(prefixes ...string) error {
	for i, prefix := range prefixes {
		tokens := strings.Split(prefix, ".")
		if len(prefix) > maxPrefix || tokens[0] == private || slices.ContainsFunc(tokens, func(t string) bool { return !naming.Plain(t) }) {
			return fault.New(fault.PrefixOverlap, "%.80q cannot be a prefix; use words of ASCII letters, digits, '_' and '-', joined by dots, with no wildcard", prefix)
		}
		for _, other := range prefixes[:i] {
			if strings.HasPrefix(prefix+".", other+".") || strings.HasPrefix(other+".", prefix+".") {
				return fault.New(fault.PrefixOverlap, "the prefixes %q and %q overlap, so results would come back as input or streams would mix; choose separate ones", other, prefix)
			}
		}
	}
	return nil
}

// Store names the JetStream streams and the subjects of one durable service. It follows from the
// output prefix, which is all that a reader knows.
type Store string

// StoreFor returns the store of the service that publishes under outPrefix.
func StoreFor(outPrefix string) Store { return Store(strings.ReplaceAll(outPrefix, ".", "~")) }

// PartitionsKey is where an output stream's metadata gives the number of partitions.
const PartitionsKey = "pulse_partitions"

// Stream returns the name of one of the store's streams.
func (s Store) Stream(kind string) string { return "pulse_" + string(s) + "_" + kind }

// OutputStream returns the name of a partition's output stream.
func (s Store) OutputStream(partition int) string { return s.Stream("out_" + strconv.Itoa(partition)) }

// Subject joins tokens under the store's own prefix.
func (s Store) Subject(tokens ...string) string {
	return private + "." + string(s) + "." + strings.Join(tokens, ".")
}

// Results returns the prefix under which a partition's results are stored.
func (s Store) Results(partition int) string {
	return s.Subject("out", strconv.Itoa(partition), "result")
}
