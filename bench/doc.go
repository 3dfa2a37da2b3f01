// Package bench measures how long a model's pulses take. It is the library behind pulse-bench, and
// docs/performance.md describes its method. The folder peers compares Pulsed with other engines.
package bench
