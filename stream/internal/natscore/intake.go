package natscore

import "github.com/nats-io/nats.go"

// messageBytes is about what a kept message costs beside its payload.
const messageBytes = 512

// An intake is the subscription to input. A standby has one too, so that it knows that it may, and so
// that every server of a cluster is sending to it before a handover begins.
type intake struct {
	subs     []*nats.Subscription
	shortcut *shortcut
	mode     intakeMode

	kept       []*nats.Msg
	bytes      int64
	overflowed bool
	// trail, during a handover, lists the messages that arrive.
	trail *trail
}

type intakeMode int

const (
	ignoring intakeMode = iota
	keeping
	delivering
)

func (in *intake) ignore() {
	in.shortcut.set(false)
	*in = intake{subs: in.subs, shortcut: in.shortcut}
}

func (in *intake) keep() {
	in.ignore()
	in.mode = keeping
}

func (m *member) takeInput(msg *nats.Msg) {
	in := &m.intake
	if in.trail != nil {
		in.trail.add(msg)
	}
	switch in.mode {
	case delivering:
		m.Deliver(msg)
	case keeping:
		in.bytes += int64(messageBytes + len(msg.Data))
		if in.bytes <= max(m.streams.Room(), waitingBytes) {
			in.kept = append(in.kept, msg)
		} else {
			in.overflowed = true
		}
	case ignoring:
	}
}

// deliverKept delivers the input that was kept, and all that follows. It leaves out so many of the first
// messages of each subject.
func (m *member) deliverKept(repeats map[subjectHash]int) {
	kept, overflowed := m.intake.kept, m.intake.overflowed
	m.intake.ignore()
	m.intake.mode = delivering
	for _, msg := range kept {
		if subject := hashSubject(msg); repeats[subject] > 0 {
			repeats[subject]--
		} else {
			m.Deliver(msg)
		}
	}
	m.shortcut.set(true)
	if overflowed {
		m.log.Warn("more input arrived during the change of owner than can wait; offsets show the rest as gaps")
	}
}
