package trial

import (
	"math"
	"strings"
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

func TestWrongSpecsSayWhy(t *testing.T) {
	peers := []guid.ID{{Hi: 0xab << 56, Lo: 1 << 60}, {Hi: 0xac << 56, Lo: 1 << 60}}
	for want, c := range map[string]struct {
		Spec
		peers []guid.ID
	}{
		"choose one of bully":   {Spec: Spec{Algorithm: "paxos"}},
		"1 to 2000 nodes":       {Spec: Spec{Algorithm: "bully", Nodes: 1e6}},
		"given twice":           {Spec: Spec{Algorithm: "bully", IDs: "3,7,3"}},
		"not a number":          {Spec: Spec{Algorithm: "bully", IDs: "3,-7"}},
		"list is empty":         {Spec: Spec{Algorithm: "bully", IDs: ","}},
		"leave out nodes":       {Spec: Spec{Algorithm: "bully", IDs: "3,7", Nodes: 5}},
		"only on the topology":  {Spec: Spec{Algorithm: "franklin", Topology: coord.Star}},
		"unknown topology":      {Spec: Spec{Algorithm: "flood-max", Topology: "moon"}},
		"needs no synchronizer": {Spec: Spec{Algorithm: "bully", Synchronizer: "alpha"}},
		"unknown synchronizer":  {Spec: Spec{Algorithm: "franklin", Synchronizer: "delta"}},
		"itself a synchronizer": {Spec: Spec{Algorithm: "sync-beta", Synchronizer: "alpha"}},
		"name just one":         {Spec: Spec{Algorithm: "termination", Initiator: "all"}},
		"start together":        {Spec: Spec{Algorithm: "peterson", Initiator: "3"}},
		"no process \"9\"":      {Spec: Spec{Algorithm: "bully", Crashes: []string{"9@1"}}},
		"not ID@STEP":           {Spec: Spec{Algorithm: "bully", Crashes: []string{"3"}}},
		"spare at least one":    {Spec: Spec{Algorithm: "bully", Nodes: 2, Crashes: []string{"1@0,2@0"}}},
		"has no traitors":       {Spec: Spec{Algorithm: "bully", Traitors: new(1)}},
		"no loyal process":      {Spec: Spec{Algorithm: "byzantine", Traitors: new(8)}},
		"fewer traitors":        {Spec: Spec{Algorithm: "byzantine", Nodes: 100, Traitors: new(33)}},
		"give 0 to 1":           {Spec: Spec{Algorithm: "bully", Loss: math.NaN()}},
		"give more digits":      {Spec{Algorithm: "bully", Initiator: "A"}, peers},
		"only the simulator":    {Spec{Algorithm: "bully", Loss: 0.1}, peers},
		"process on each peer":  {Spec{Algorithm: "bully", Nodes: 2}, peers},
	} {
		if _, err := NewPlan(c.Spec, c.peers); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", c.Spec, err, want)
		}
	}
}

func FuzzNewPlan(f *testing.F) {
	f.Add(uint8(0), "3,7,5", "highest", "7@2,3@0", int8(0))
	f.Add(uint8(17), "worst", "all", "lowest@1", int8(2))
	f.Fuzz(func(t *testing.T, algorithm uint8, ids, initiator, crash string, traitors int8) {
		all := Algorithms()
		spec := Spec{Algorithm: all[int(algorithm)%len(all)].Name, IDs: ids, Initiator: initiator, Traitors: new(int(traitors))}
		spec.Crashes = strings.Fields(crash)
		if p, err := NewPlan(spec, nil); err == nil && (len(p.spared()) == 0 || !p.Graph.Has(p.initiator())) {
			t.Errorf("%+v leaves nobody to run", spec)
		}
	})
}
