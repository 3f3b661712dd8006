package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/guid"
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

const crashKind = "crash"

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

func (v *verdict) trace() {
	type message struct {
		from   guid.ID
		number int
	}
	arrived := map[message]time.Duration{}
	for _, r := range v.records {
		for _, a := range r.Arrivals {
			arrived[message{a.From, a.Number}] = a.At
		}
	}
	for _, r := range v.records {
		name := coord.Name(r.ID)
		for _, o := range r.Outcomes {
			if o.Kind != synchronizer.Finished {
				v.Trace = append(v.Trace, Entry{At: o.At, From: name, Kind: o.Kind, Text: v.plan.words(o.String())})
			}
		}
		for i, s := range r.Sends {
			v.Trace = append(v.Trace, Entry{s.At, name, coord.Name(s.To), arrived[message{r.ID, i + 1}], s.Kind, v.plan.words(s.Text)})
		}
		if r.Crashed && !r.Vanished {
			v.Trace = append(v.Trace, Entry{At: r.Last, From: name, Kind: crashKind, Text: "crashes"})
		}
	}
	slices.SortStableFunc(v.Trace, func(a, b Entry) int { return cmp.Compare(a.At, b.At) })
	if slices.ContainsFunc(v.records, func(r Record) bool { return r.Truncated }) {
		v.note("the trace is cut short: each process keeps %d messages", MaxTraced)
	}
}

// words puts an algorithm's names in place of its numbers.
func (p *Plan) words(text string) string {
	if p.About.words == nil {
		return text
	}
	return p.About.words(text)
}

// showZero is for algorithms in which a Value of 0 means something.
func showZero(text string) string {
	if strings.Contains(text, "value=") {
		return text
	}
	return text + " value=0"
}
