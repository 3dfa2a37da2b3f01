// Package stream serves many live streams with one model. A [Service] takes messages from a
// [Transport], keeps each stream's state, runs ready streams as batches, and publishes the results.
// docs/service.md describes its limits, and docs/protocol.md what producers and readers see.
//
// A [Sequencer] runs the same streams from an ordered log, with no clock of its own, so that a replay
// repeats its results.
//
// Both save their streams in one format: "PLSTREAMS", a 16-bit version, one value in encoding/gob, and
// the IEEE CRC-32 of all before it. Integers are little-endian. The value holds each stream's snapshot
// with its formats, offsets and waiting input. Version 2 is written, and version 1 is read too.
package stream
