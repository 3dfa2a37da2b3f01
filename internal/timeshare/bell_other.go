//go:build !unix

package timeshare

// A bell does nothing where pipes cannot be polled. Tasks still take turns, but the network may wait 10 ms.
type bell struct{}

func (bell) ringAndWait() {}
func (bell) close()       {}
