package simring_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// A key is put as "a", "b" and "c", with versions 1 to 3. Then its arc is recovered.
func TestCheckerAllowsARecoveryOnlyItsLosses(t *testing.T) {
	type step struct {
		op     wire.Op
		result wire.Result
	}
	read := func(value string, version kv.Version) step {
		return step{get("k"), wire.Result{Result: kv.Result{Value: []byte(value), Version: version}}}
	}
	write := func(value string, version kv.Version) step {
		return step{put("k", value), wire.Result{Result: kv.Result{Version: version}}}
	}
	absent := step{get("k"), wire.Result{Status: wire.NotFound}}
	for name, c := range map[string]struct {
		recovery simring.Recovery
		after    []step
		allowed  bool
	}{
		"nothing is lost":                    {simring.Recovery{Complete: 8 * time.Second}, []step{read("c", 3)}, true},
		"the latest write is lost":           {simring.Recovery{Survived: 2}, []step{read("b", 2), write("d", 9)}, true},
		"no copy is left":                    {simring.Recovery{}, []step{absent}, true},
		"a write that a copy had is lost":    {simring.Recovery{Survived: 2}, []step{read("a", 1)}, false},
		"a complete copy lacks a write":      {simring.Recovery{Complete: 8 * time.Second}, []step{read("b", 2)}, false},
		"a lost write comes back":            {simring.Recovery{}, []step{read("b", 2), read("c", 3)}, false},
		"the key goes back after a recovery": {simring.Recovery{}, []step{read("c", 3), read("b", 2)}, false},
		"a lost version is given again":      {simring.Recovery{}, []step{read("a", 1), write("b", 2)}, false},
		"a value is made up":                 {simring.Recovery{}, []step{read("x", 4)}, false},
	} {
		var history simring.History
		var now time.Duration
		record := func(steps ...step) {
			for _, s := range steps {
				now += 2 * time.Second
				history.Begin(s.op.Op, now)(s.result, now+time.Second)
			}
		}
		record(write("a", 1), write("b", 2), write("c", 3))
		c.recovery.Lost, c.recovery.Began, c.recovery.Ended = 8*time.Second, 9*time.Second, 10*time.Second
		now = c.recovery.Ended
		history.Recovered("k", c.recovery)
		record(c.after...)
		if err := history.Check(); (err == nil) != c.allowed {
			t.Errorf("%s: allowed is %t, and the checker said: %v", name, c.allowed, err)
		}
	}
}
