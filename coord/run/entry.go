package run

import (
	"fmt"
	"time"
)

// Entry is one line of a trace: a message, or if To is empty, an outcome or a crash.
type Entry struct {
	At   time.Duration `json:"at_ns"`
	From string        `json:"from"`
	To   string        `json:"to,omitempty"`
	// Arrived is 0 if the message never did.
	Arrived time.Duration `json:"arrived_ns,omitempty"`
	Kind    string        `json:"kind"`
	Text    string        `json:"text"`
}

// The kinds of Entry that a diagram marks.
const (
	CrashKind = "crash"
	// RecordedKind tells that a process has recorded its state for a snapshot.
	RecordedKind = "recorded"
)

// String writes the entry for people.
func (e Entry) String() string {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	switch {
	case e.To == "":
		return fmt.Sprintf("%9.3f ms  %s: %s", ms(e.At), e.From, e.Text)
	case e.Arrived == 0:
		return fmt.Sprintf("%9.3f ms  %s → %s  %s  (never arrives)", ms(e.At), e.From, e.To, e.Text)
	}
	return fmt.Sprintf("%9.3f ms  %s → %s  %s  (arrives at %.3f)", ms(e.At), e.From, e.To, e.Text, ms(e.Arrived))
}
