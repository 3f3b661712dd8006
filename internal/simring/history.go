package simring

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// History is what callers saw of their operations, key by key.
type History struct {
	// EarlyExpiry is how much too soon a key may expire.
	EarlyExpiry time.Duration
	byKey       map[string][]*porcupine.Operation
}

// Begin notes a call, and returns how to note its end. A write that never ends
// may take effect at any later time. Values of puts with a TTL must be unique.
func (h *History) Begin(op kv.Op, now time.Duration) (end func(result wire.Result, now time.Duration)) {
	if h.byKey == nil {
		h.byKey = map[string][]*porcupine.Operation{}
	}
	o := &porcupine.Operation{Input: op, Output: wire.Result{Status: wire.Unknown}, Call: int64(now), Return: math.MaxInt64}
	h.byKey[op.Key] = append(h.byKey[op.Key], o)
	return func(result wire.Result, now time.Duration) {
		if o.Output = result; result.Status != wire.Unknown {
			o.Return = int64(now)
		}
	}
}

// Check reports the first key whose operations are not linearizable.
func (h *History) Check() error {
	for _, key := range slices.Sorted(maps.Keys(h.byKey)) {
		var ops []porcupine.Operation
		for _, o := range h.byKey[key] {
			op, status := o.Input.(kv.Op), o.Output.(wire.Result).Status
			if status > wire.Overflow && (status != wire.Unknown || op.Kind == kv.Get) {
				continue // "not done", so nothing may ever show that it was
			}
			ops = append(ops, *o)
			if op.TTL > 0 {
				due := o.Call + int64(max(0, op.TTL-h.EarlyExpiry))
				ops = append(ops, porcupine.Operation{
					Input: kv.Op{Kind: wire.Expire, Value: op.Value}, Output: wire.Result{}, Call: due, Return: math.MaxInt64,
				})
			}
		}
		if !porcupine.CheckOperations(registerModel, ops) {
			var text strings.Builder
			for _, o := range ops {
				op, r := o.Input.(kv.Op), o.Output.(wire.Result)
				fmt.Fprintf(&text, "\n%v to %v: kind %d %q if %d %d: status %d %q version %d number %d",
					time.Duration(o.Call), time.Duration(o.Return), op.Kind, op.Value, op.If, op.Version, r.Status, r.Value, r.Version, r.Number)
			}
			return fmt.Errorf("the history of %q is not linearizable:%s", key, &text)
		}
	}
	return nil
}

// register is one key.
type register struct {
	exists bool
	value  string
	// version is 0 until someone has seen it. It is above all in floor.
	version, floor kv.Version
}

// saw takes in the version that a result shows.
func (s *register) saw(v kv.Version) bool {
	if s.version != 0 {
		return s.version == v
	}
	ok := v > s.floor
	s.version, s.floor = v, v
	return ok
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, output any) (bool, any) {
		s := state.(register)
		ok := s.step(input.(kv.Op), output.(wire.Result))
		return ok, s
	},
}

func (s *register) step(op kv.Op, r wire.Result) bool {
	unknown := r.Status == wire.Unknown
	if op.If == kv.IfAbsent && s.exists || op.If == kv.IfVersion && (!s.exists || s.version != op.Version) {
		return unknown || r.Status == wire.ConditionFailed && (!s.exists || s.saw(r.Version))
	}
	next := register{floor: s.floor}
	switch op.Kind {
	case wire.Expire:
		if s.value == string(op.Value) {
			*s = next
		}
		return true
	case kv.Get:
		if !s.exists {
			return r.Status == wire.NotFound
		}
		return r.Status == wire.OK && s.value == string(r.Value) && s.saw(r.Version)
	case kv.Remove:
		existed := s.exists
		*s = next
		return unknown || r.Status == wire.OK && r.Existed == existed
	case kv.Add:
		n, _ := strconv.ParseInt(s.value, 10, 64)
		if n += op.Delta; !unknown && r.Number != n {
			return false
		}
		next.value = strconv.FormatInt(n, 10)
	default:
		next.value = string(op.Value)
	}
	next.exists = true
	*s = next
	return unknown || r.Status == wire.OK && s.saw(r.Version)
}
