package routes

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
)

func TestWarmPeersOfASmallRingTakeOneHop(t *testing.T) {
	res, err := Hops(t.Context(), Ring{Nodes: 80, Seed: 7}, 500)
	if err != nil {
		t.Fatal(err)
	}
	if res.Misrouted+res.Lost > 0 || res.WarmMean > 1 || res.Mean <= res.WarmMean || res.Mean > log16(80) {
		t.Errorf("%+v", res)
	}
}

func TestChurnReplaysFromTheSeed(t *testing.T) {
	run := func() ChurnResult {
		res, err := Churn(t.Context(), Ring{Nodes: 60, Seed: 3}, 42*time.Second, 30*time.Second, 2000)
		if err != nil {
			t.Fatal(err)
		}
		return res
	}
	if first, again := run(), run(); first != again || first.Crashes < 10 || first.Misrouted > 0 || first.Lost > 10 || first.P99Millis > 500 {
		t.Errorf("first %+v\nthen %+v", first, again)
	}
}

func TestLookupsArriveAfterAMassFailure(t *testing.T) {
	res, err := Failure(t.Context(), Ring{Nodes: 150, Seed: 1}, 0.1, 2000)
	if err != nil || res.Failed != 15 || res.Lost+res.Misrouted > 0 || res.Calls <= 0 {
		t.Errorf("%+v, %v", res, err)
	}
}

func TestCheckerSeesAPeerThatTheRingMissed(t *testing.T) {
	r, err := grow(t.Context(), Ring{Nodes: 4, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	asker := r.pick()
	r.start(guid.Random(r.Rand())).Found()
	if got := r.traceMany(200, time.Second, func() *peer { return asker }); got.misrouted == 0 {
		t.Error("a split ring went unnoticed")
	}
}

func TestCancelledExperimentEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Hops(ctx, Ring{Nodes: 100_000}, 1); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
