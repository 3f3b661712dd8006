package trial

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/coord/pastry"
	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/coord/stabilize"
	"github.com/kringle/kringle/coord/termination"
)

// These are the records that broken algorithms would leave, for the checks that
// no fault of the network can trip.
func TestJudgeCatchesBrokenAlgorithms(t *testing.T) {
	type says struct {
		process int
		kind    string
		value   int64
		about   int
	}
	for _, c := range []struct {
		spec     Spec
		property string
		history  []says
	}{
		{Spec{Algorithm: "consensus"}, "agreement", []says{{0, coord.Decided, 20, 0}, {1, coord.Decided, 30, 0}}},
		{Spec{Algorithm: "consensus"}, "validity", []says{{0, coord.Decided, 1, 0}, {1, coord.Decided, 1, 0}}},
		{Spec{Algorithm: "consensus"}, "finality", []says{{0, coord.Decided, 20, 0}, {0, coord.Decided, 30, 0}}},
		{Spec{Algorithm: "termination"}, "never early", []says{{0, termination.Terminated, 0, 0}, {1, jobDone, 0, 0}}},
		{Spec{Algorithm: "peterson"}, "highest alias", []says{{0, election.Alias, 0, 1}}},
		{Spec{Algorithm: "k-state"}, "exactly one", []says{{1, stabilize.Began, 1, 0}, {2, stabilize.Began, 2, 0}}},
		{Spec{Algorithm: "snapshot"}, "counted once", []says{{0, held, 300, 0}, {0, inFlight, 1, 0}}},
		{Spec{Algorithm: "broadcast"}, "twice", []says{{1, pastry.Reached, 0, 0}, {1, pastry.Reached, 0, 0}}},
		{Spec{Algorithm: "broadcast"}, "by then", []says{{0, pastry.Reached, 0, 0}, {1, pastry.Reached, 0, 0}, {0, pastry.Ended, 3, 0}, {2, pastry.Reached, 0, 0}}},
		{Spec{Algorithm: "detector"}, "accuracy", []says{{0, pastry.Suspected, 0, 1}}},
		{Spec{Algorithm: "detector"}, "completeness", []says{{2, run.CrashKind, 0, 0}, {0, pastry.Suspected, 0, 2}}},
		{Spec{Algorithm: "commit-reveal", Traitors: new(1)}, "is named", []says{{0, coord.Elected, 0, 0}, {1, coord.Elected, 0, 0}, {2, coord.Elected, 0, 0}}},
		{Spec{Algorithm: "commit-reveal", Traitors: new(1)}, "no two draws", []says{{0, coord.Elected, 0, 0}, {1, coord.Elected, 0, 1}, {2, coord.Elected, 0, 2}}},
	} {
		c.spec.IDs = "1,2,3"
		plan, err := NewPlan(c.spec, nil)
		if err != nil {
			t.Fatal(err)
		}
		ids := plan.Graph.Members
		records := []Record{{ID: ids[0]}, {ID: ids[1]}, {ID: ids[2]}}
		for i, s := range c.history {
			r := &records[s.process]
			r.Crashed = s.kind == run.CrashKind
			r.Outcomes = append(r.Outcomes, Reached{coord.Outcome{Kind: s.kind, Value: s.value, ID: ids[s.about]}, time.Duration(i)})
		}
		report := Judge(plan, records, "")
		if report.OK || !slices.ContainsFunc(report.Checks, func(k Check) bool { return !k.OK && strings.Contains(k.Property, c.property) }) {
			t.Errorf("%q did not fail:\n%s", c.property, report)
		}
	}
}
