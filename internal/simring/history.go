package simring

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// never is later than any time, and leaves room to add to it.
const never = time.Duration(math.MaxInt64 / 4)

// History is what callers saw of their operations, key by key.
type History struct {
	// Early and Late are how much too soon and too late a key may expire. They may grow
	// as the history goes on, and an operation is held to those at its end.
	Early, Late time.Duration

	calls      map[string][]*call
	recoveries map[string]Recovery
}

// Recovery says what `peer recover` may have done to a key. The key goes back to what
// the best copy had: to some state that it has been in, with or without the writes
// that were under way.
type Recovery struct {
	// Lost is when the arc lost its majority. Began and Ended bound its recovery.
	Lost, Began, Ended time.Duration
	// Complete is a time by which the copy is known to have all acknowledged writes.
	Complete time.Duration
	// Renumbers says that the value may get a new version, as it does if the copy cannot
	// know whether its write was committed.
	Renumbers bool
	// Survived is a version that some copy was seen to have, so the best has it too.
	Survived kv.Version
}

// call is one operation and its outcome.
type call struct {
	kv.Op
	result       wire.Result
	began, ended time.Duration
	early, late  time.Duration
}

func (c *call) unknown() bool { return c.result.Status == wire.Unknown }
func (c *call) writes() bool  { return c.Kind != kv.Get }

func (c *call) String() string {
	end := "the end"
	if c.ended != never {
		end = c.ended.String()
	}
	r := c.result
	return fmt.Sprintf("%v to %s: kind %d %q if %d %d ttl %v keep %t: status %d %q version %d number %d ttl %v",
		c.began, end, c.Kind, c.Value, c.If, c.Version, c.TTL, c.KeepTTL, r.Status, r.Value, r.Version, r.Number, r.TTL)
}

// Begin notes a call, and returns how to note its end. A write that never ends
// may take effect at any later time.
func (h *History) Begin(op kv.Op, now time.Duration) (end func(result wire.Result, now time.Duration)) {
	if h.calls == nil {
		h.calls = map[string][]*call{}
	}
	c := &call{Op: op, result: wire.Result{Status: wire.Unknown}, began: now, ended: never}
	h.calls[op.Key] = append(h.calls[op.Key], c)
	return func(result wire.Result, now time.Duration) {
		if result.Status != wire.Unknown {
			c.result, c.ended = result, now
			c.early, c.late = h.Early, h.Late
		}
	}
}

// Recovered notes that a key's arc was recovered.
func (h *History) Recovered(key string, r Recovery) {
	if h.recoveries == nil {
		h.recoveries = map[string]Recovery{}
	}
	h.recoveries[key] = r
}

// Check reports the first key whose operations are not linearizable.
func (h *History) Check() error {
	for _, key := range slices.Sorted(maps.Keys(h.calls)) {
		calls := h.effective(key)
		recovery, recovered := h.recoveries[key]
		m := newModel(calls, recovery)
		if len(m.doubts) > maxDoubts {
			return fmt.Errorf("%q has %d writes of unknown outcome, too many to check", key, len(m.doubts))
		}
		if versionsNameOneValue(calls) && m.linearizable() {
			continue
		}
		var text strings.Builder
		if recovered {
			fmt.Fprintf(&text, "\nrecovered: %+v", recovery)
		}
		for _, c := range calls {
			fmt.Fprint(&text, "\n", c)
		}
		return fmt.Errorf("the history of %q is not linearizable (expiry may be %v early, %v late):%s", key, h.Early, h.Late, &text)
	}
	return nil
}

// effective leaves out the calls that were "not done": nothing may ever show that they were.
func (h *History) effective(key string) (calls []*call) {
	for _, c := range h.calls[key] {
		if c.unknown() {
			c.early, c.late = h.Early, h.Late
		}
		if c.result.Status <= wire.Overflow || c.unknown() && c.writes() {
			calls = append(calls, c)
		}
	}
	return calls
}

// versionsNameOneValue holds across a recovery too, where the model forgets the lost writes.
func versionsNameOneValue(calls []*call) bool {
	values := map[kv.Version]string{}
	for _, c := range calls {
		if c.result.Status != wire.OK || c.Kind != kv.Get && c.Kind != kv.Put {
			continue
		}
		value := string(c.Value) + string(c.result.Value)
		if old, ok := values[c.result.Version]; ok && old != value {
			return false
		}
		values[c.result.Version] = value
	}
	return true
}

// ResultOf puts what a kv.Store answered in the form that a History takes.
func ResultOf(r kv.Result, err error) wire.Result {
	status := wire.Unavailable
	switch {
	case err == nil:
		status = wire.OK
	case errors.Is(err, kv.ErrUnknown):
		status = wire.Unknown
	case errors.Is(err, kv.ErrNotFound):
		status = wire.NotFound
	case errors.Is(err, kv.ErrCondition):
		status = wire.ConditionFailed
	}
	return wire.Result{Result: r, Status: status}
}
