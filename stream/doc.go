// Package stream serves many live streams with one model. A [Service] takes messages from a
// [Transport], keeps each stream's state, runs ready streams as batches, and publishes the results.
// docs/service.md describes the protocol, the limits and what can be lost.
package stream
