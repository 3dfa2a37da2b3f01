package natstap

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A trickle is a socket that gives its bytes in pieces of any length.
type trickle struct {
	net.Conn
	rest    []byte
	longest int
	random  *rand.Rand
}

func (t *trickle) Read(into []byte) (int, error) {
	if len(t.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(into, t.rest[:min(len(t.rest), 1+t.random.IntN(t.longest))])
	t.rest = t.rest[n:]
	return n, nil
}

func spell(m Message, sid int) string {
	line := strings.TrimSpace(fmt.Sprintf("%s %d %s", m.Subject, sid, m.Reply))
	if len(m.Header) == 0 {
		return fmt.Sprintf("MSG %s %d\r\n%s\r\n", line, len(m.Data), m.Data)
	}
	return fmt.Sprintf("HMSG %s %d %d\r\n%s%s\r\n", line, len(m.Header), len(m.Header)+len(m.Data), m.Header, m.Data)
}

// Whatever is taken and whatever is read, written down in the order in which that happens, is what the server sent.
func TestEveryByteGoesToOnePlaceInOrder(t *testing.T) {
	const diverted = 7
	taken := 0
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		longest := []int{3, 100, 1 << 20}[seed%3]
		sent := []byte("INFO {\"a\":\"b c d e f g h i\"} \r\n")
		for range 60 {
			// A payload may look like the protocol.
			m := Message{Subject: []byte("signal.a"), Data: bytes.Repeat([]byte("\r\nMSG x 7 2\r\n"), random.IntN(4))}
			if longest > 100 && random.IntN(12) == 0 {
				m.Data = make([]byte, random.IntN(2*bufferBytes))
			}
			m.Reply, m.Header = []byte("_INBOX.x")[:8*random.IntN(2)], []byte("NATS/1.0\r\nA: b\r\n\r\n")[:18*random.IntN(2)]
			sent = append(sent, []string{"PING\r\n", spell(m, 70), spell(m, diverted), spell(m, diverted)}[random.IntN(4)]...)
		}
		if seed%2 == 0 {
			sent = append(sent, "WHAT\r\nMSG signal.b 7 0\r\n\r\n"...)
		}

		var got []byte
		afterLastTaken := 0
		tap := &Tap{}
		tap.diversions.Store(&[]*diversion{{sids: []int{diverted}, take: func(messages []Message, behind bool) bool {
			require.Equal(t, bytes.Contains(got[afterLastTaken:], []byte("MSG signal.a 7 ")), behind)
			if random.IntN(4) == 0 {
				return false
			}
			for _, m := range messages {
				require.Equal(t, "signal.a", string(m.Subject), "nothing is taken after an unknown operation")
				got = append(got, spell(m, diverted)...)
			}
			afterLastTaken, taken = len(got), taken+len(messages)
			return true
		}}})
		socket := &Socket{Conn: &trickle{rest: sent, longest: longest, random: random}, tap: tap}
		for into := make([]byte, 1+random.IntN(1<<15)); ; {
			n, err := socket.Read(into)
			if err != nil {
				break
			}
			got = append(got, into[:n]...)
		}
		require.True(t, bytes.Equal(sent, got), "seed %d", seed)
	}
	require.Greater(t, taken, 1000)
}
