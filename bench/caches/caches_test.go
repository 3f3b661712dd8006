package caches

import (
	"os/exec"
	"testing"
)

func TestARingBeatsSeparateCaches(t *testing.T) {
	r, err := Replay(t.Context(), Workload{Peers: 3, Objects: 150, Requests: 400, Skew: 0.8, Seed: 1, Percent: 40})
	if err != nil {
		t.Fatal(err)
	}
	if r.Separate <= 0 || r.Central >= 1 || r.Ring < r.Separate+0.1 || r.Ring < r.Central-0.1 {
		t.Errorf("got %+v", r)
	}
}

func TestEveryServerOfTheRaceServesHits(t *testing.T) {
	if _, err := exec.LookPath("wrk"); err != nil {
		t.Skip("wrk is not installed")
	}
	t.Parallel()
	r, err := Race{Sizes: []int64{1024}, Connections: 1, Seconds: 1, Rounds: 1}.Run(t.Context())
	if err != nil || len(r.Speeds)+len(r.Absent) != 5 || len(r.PeerHitMillis) != 1 {
		t.Fatalf("got %+v, %v", r, err)
	}
	for _, s := range r.Speeds {
		if s.Rates[0] <= 0 {
			t.Errorf("%s served nothing", s.Server)
		}
	}
}
