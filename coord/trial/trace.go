package trial

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/guid"
)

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
			v.Trace = append(v.Trace, Entry{
				At: s.At, From: name, To: coord.Name(s.To), Arrived: arrived[message{r.ID, i + 1}], Kind: s.Kind, Text: v.plan.words(s.Text),
			})
		}
		if r.Crashed && !r.Vanished {
			v.Trace = append(v.Trace, Entry{At: r.Last, From: name, Kind: run.CrashKind, Text: "crashes"})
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
