package routes

import (
	"testing"
	"time"
)

func TestMulticastIsMeasured(t *testing.T) {
	r, err := Multicast{Channels: 2, Percent: 50, MedianLife: time.Minute, Duration: 20 * time.Second}.Run(t.Context(), Ring{Nodes: 150, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	calm := r.CalmMissed == 0 && r.FromRoot.Median >= 1 && r.FromAnyPeer.Median > r.FromRoot.Median && r.FanOut > 1 && r.FanOutMax < r.Subscribers
	churned := r.Crashes > 10 && r.Due > 500 && r.Delivered > r.Due/2 && r.Untold == 0
	if !calm || !churned {
		t.Fatalf("%+v", r)
	}
}
