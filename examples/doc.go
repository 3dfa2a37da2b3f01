// Package examples holds small programs that use the library, each in a folder, and tests that run them.
package examples
