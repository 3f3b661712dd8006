package routes

import (
	"testing"
	"time"
)

func TestStoreOutlastsSlowChurnAndLosesArcsToFastChurn(t *testing.T) {
	s := Store{Replicas: 3, ReplaceAfter: 5 * time.Second, KeysPerPeer: 5, Operations: 300, Duration: 30 * time.Second}
	results, err := s.Run(t.Context(), Ring{Nodes: 40, Seed: 1}, []time.Duration{20 * time.Second, 10 * time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	fast, slow := results[0], results[1]
	if slow.Crashes == 0 || slow.Served != slow.Operations || slow.Stopped > 0 || slow.Repair < 5 || slow.Repair > 15 || slow.Moved == 0 {
		t.Errorf("slow churn: %+v", slow)
	}
	if fast.Stopped == 0 || fast.Served == fast.Operations || fast.Lost > fast.Stopped {
		t.Errorf("fast churn: %+v", fast)
	}
	if fast.Wrong+slow.Wrong > 0 {
		t.Error("a get missed an acknowledged put")
	}
}

func TestCheckerSeesAGetThatMissedAPut(t *testing.T) {
	w, err := Store{Replicas: 3, KeysPerPeer: 1}.prepare(t.Context(), Ring{Nodes: 1, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	w.versions[0] += 100
	var res StoreResult
	w.operate(&res, new([]time.Duration))
	w.pass(time.Second)
	if res.Wrong != 1 {
		t.Errorf("%+v", res)
	}
}

func TestArcsOfFiveFarApartFallAsleep(t *testing.T) {
	w, err := Store{Replicas: 5, KeysPerPeer: 1}.prepare(t.Context(), Ring{Nodes: 20, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	if idle := w.idle(); idle.Messages > 11 {
		t.Errorf("%+v", idle)
	}
}
