package natsload

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const clientBuffer = 256 << 10

// A client speaks as much of the NATS protocol as a load needs. The nats.go client allocates for every
// message, and the collections that follow would be counted as the service's latency.
type client struct {
	conn net.Conn
	in   *bufio.Reader

	mu           sync.Mutex // guards out, since the listener answers pings
	out          *bufio.Writer
	line, header []byte
}

// dial returns once the server has accepted a subscription to each of the subjects.
func dial(url string, subjects ...string) (*client, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn, in: bufio.NewReaderSize(conn, clientBuffer), out: bufio.NewWriterSize(conn, clientBuffer)}
	fmt.Fprint(c.out, `CONNECT {"verbose":false,"headers":true}`+"\r\n")
	for i, subject := range subjects {
		fmt.Fprintf(c.out, "SUB %s %d\r\n", subject, i)
	}
	err = c.send("PING\r\n")
	for line := ""; err == nil && line != "PONG\r\n"; {
		line, err = c.in.ReadString('\n')
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// publish queues a chunk. The route is its subject, and any reply subject after a space.
func (c *client) publish(route string, offset int64, end bool, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.header = strconv.AppendInt(append(c.header[:0], "NATS/1.0\r\nPulse-Offset: "...), offset, 10)
	if end {
		c.header = append(c.header, "\r\nPulse-End: 1"...)
	}
	c.header = append(c.header, "\r\n\r\n"...)
	c.line = append(append(c.line[:0], "HPUB "...), route...)
	for _, size := range []int{len(c.header), len(c.header) + len(data)} {
		c.line = strconv.AppendInt(append(c.line, ' '), int64(size), 10)
	}
	c.line = append(append(append(append(c.line, "\r\n"...), c.header...), data...), "\r\n"...)
	_, _ = c.out.Write(c.line) // An error stays in the writer, for send to return.
}

// send writes out all that is queued, and then text.
func (c *client) send(text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.out.WriteString(text)
	return c.out.Flush()
}

// listen calls hear with each message until the connection ends. The slices are valid only during the call.
func (c *client) listen(hear func(subject, header, data []byte)) error {
	var line, body []byte
	for {
		next, err := c.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		line = append(line[:0], bytes.TrimSpace(next)...)
		switch verb, rest, _ := bytes.Cut(line, []byte(" ")); string(verb) {
		case "PING":
			err = c.send("PONG\r\n")
		case "-ERR":
			err = errors.New(string(rest))
		case "MSG", "HMSG":
			rest, size := cutLastNumber(rest)
			headerSize := 0
			if verb[0] == 'H' {
				_, headerSize = cutLastNumber(rest)
			}
			body = slices.Grow(body[:0], size+2)[:size+2]
			_, err = io.ReadFull(c.in, body)
			if err == nil {
				subject, _, _ := bytes.Cut(rest, []byte(" "))
				hear(subject, body[:headerSize], body[headerSize:size])
			}
		}
		if err != nil {
			return err
		}
	}
}

func cutLastNumber(text []byte) (rest []byte, number int) {
	space := bytes.LastIndexByte(text, ' ')
	number, _ = strconv.Atoi(string(text[space+1:]))
	return text[:max(space, 0)], number
}
