//go:build !linux || race

package natstap

import "net"

// quieten changes nothing on other systems, or under the race detector, which learns of the order of events from ordinary calls.
func quieten(conn net.Conn) net.Conn { return conn }
