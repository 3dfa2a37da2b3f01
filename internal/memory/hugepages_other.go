//go:build !linux

package memory

const hasHugePages = false

func askForHugePages([]byte) {}

func giveBack([]byte) {}
