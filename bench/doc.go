// Package bench measures how long a model's pulses take. It is the library behind pulse-bench, and
// docs/performance.md describes its method. The folder peers compares Pulsed with other engines.
//
// It is an inner package: its names may change in any release.
package bench
