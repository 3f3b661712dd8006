package simring

import (
	"strconv"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// register is the model of one key.
type register struct {
	exists bool
	value  string
	// version is 0 until someone has seen it. It is above floor, the last one seen.
	version, floor kv.Version
	// unseen says that there has been a write since floor.
	unseen bool
	// lost is the last version that a recovery has undone. New ones are above it too.
	lost kv.Version
	life lifetime
}

// lifetime bounds the true time at which a key's TTL ends. It is zero for none.
type lifetime struct{ ttl, earliest, latest time.Duration }

func lifetimeOf(c *call) lifetime {
	switch {
	case c.TTL == 0:
		return lifetime{}
	case c.unknown():
		return lifetime{c.TTL, c.began + c.TTL, never}
	}
	return lifetime{c.TTL, c.began + c.TTL, c.ended + c.TTL}
}

// after returns the states in which a call may leave the key. There is none if its
// result is impossible, and there can be two if the key may have expired before.
func (s register) after(c *call) (states []register) {
	expiring := s.life.ttl > 0
	if expiring && c.ended+c.early >= s.life.earliest {
		expired := s
		expired.erase()
		if expired.apply(c) {
			states = append(states, expired)
		}
	}
	if expiring && c.began-c.late > s.life.latest {
		return states
	}
	// Whoever sees the key knows that its TTL has begun, even if the put's outcome was unknown.
	if !c.unknown() {
		s.life.latest = min(s.life.latest, c.ended+s.life.ttl)
	}
	if s.apply(c) {
		states = append(states, s)
	}
	return states
}

func (s *register) erase() {
	*s = register{floor: s.floor, unseen: s.unseen, lost: s.lost}
}

func (s *register) newVersion() {
	s.version, s.floor, s.unseen = 0, max(s.floor, s.lost), true
}

// saw takes in the version that a result shows.
func (s *register) saw(v kv.Version) bool {
	if s.version != 0 {
		return s.version == v
	}
	ok := v > s.floor
	s.version, s.floor, s.unseen = v, v, false
	return ok
}

func (s *register) meets(c *call) bool {
	switch c.If {
	case kv.IfAbsent:
		return !s.exists
	case kv.IfPresent:
		return s.exists
	case kv.IfVersion:
		// The caller has seen its version, so it is not an unseen one.
		return s.exists && s.version == c.Version
	}
	return true
}

// apply reports whether the call's result is the right one.
func (s *register) apply(c *call) bool {
	r := &c.result
	switch {
	case !s.meets(c):
		return c.unknown() || r.Status == wire.ConditionFailed && (!s.exists || s.saw(r.Version))
	case c.Kind == kv.Remove:
		existed := s.exists
		s.erase()
		return c.unknown() || r.Status == wire.OK && r.Existed == existed
	case !s.exists && (c.Kind == kv.Get || c.Kind == kv.Touch):
		return c.unknown() || r.Status == wire.NotFound
	case c.Kind == kv.Get:
		return r.Status == wire.OK && s.value == string(r.Value) && (r.TTL > 0) == (s.life.ttl > 0) && s.saw(r.Version)
	case c.Kind == kv.Add:
		n, _ := strconv.ParseInt(s.value, 10, 64) // an absent key counts as 0
		n += c.Delta
		if !c.unknown() && r.Number != n {
			return false
		}
		s.value = strconv.FormatInt(n, 10)
		if !s.exists {
			s.life = lifetimeOf(c)
		}
	case c.Kind == kv.Touch:
		s.life = lifetimeOf(c)
	case c.KeepTTL:
		s.value = string(c.Value)
	default:
		s.value, s.life = string(c.Value), lifetimeOf(c)
	}
	s.exists = true
	s.newVersion()
	return c.unknown() || r.Status == wire.OK && s.saw(r.Version)
}
