package keys

import (
	"testing"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestLockStepsAtTheBaseLevel(t *testing.T) {
	m := newModel(t)
	m.fail(wire.TooNew, func(op wire.Op) bool { return op.OfLeases() })
	m.run(func(task Task) {
		var newest kv.Version
		step := func(step kv.LeaseStep, holder, refusal string) {
			t.Helper()
			token, err := task.Lease(kv.LeaseOp{Step: step, Name: "job", Holder: holder, TTL: time.Second})
			switch {
			case refusal != "":
				wantError(t, err, kv.ErrCondition, refusal)
			case err != nil || step != kv.Release && token <= newest:
				t.Fatalf("token %d after %d: %v", token, newest, err)
			}
			newest = max(newest, token)
		}
		step(kv.Take, "a", "")
		step(kv.Take, "a", "")
		step(kv.Release, "b", "")
		step(kv.Take, "b", `held by "a"`)
		step(kv.Queue, "b", `held by "a"`)
		if state, err := task.ReadLock("job"); err != nil || state.Holder != "a" || state.Token != newest {
			t.Fatalf("the lock reads as %+v: %v", state, err)
		}
		for range 3 {
			_ = task.Sleep(700 * time.Millisecond)
			step(kv.Renew, "a", "")
		}
		_ = task.Sleep(time.Second)
		step(kv.Renew, "a", "has ended")
		step(kv.Queue, "b", "")
		step(kv.Renew, "a", `held by "b"`)
		step(kv.Release, "b", "")
		step(kv.Take, "a", "")
	})
}
