package trial

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/agreement"
	"github.com/kringle/kringle/guid"
)

func consensus() Algorithm {
	return Algorithm{
		Name: "consensus", Summary: "agreement without faults; one crash leaves it undecided", Cost: "n(n-1) messages",
		Topology: coord.Complete, judge: judgeConsensus,
		process: func(p *Plan, at coord.Place) coord.Process {
			return &agreement.Consensus{Place: at, Input: p.input(at.Self())}
		},
	}
}

func (p *Plan) input(id guid.ID) int64 { return 10 + p.rand("input", id).Int64N(90) }

// Withheld reports whether the simulator, as the adversary, holds a message back
// until its sender has crashed, and so loses it. In consensus it does so with a
// doomed process's value, on its way to one that will live.
func (p *Plan) Withheld(from, to guid.ID) bool {
	if _, doomed := p.crashAt[from]; !doomed || p.About.Name != "consensus" {
		return false
	}
	return to == p.spared()[0]
}

// agreed checks termination, agreement and finality among the given processes.
func (v *verdict) agreed(among []guid.ID, word func(int64) string) choices {
	c := v.choices(coord.Decided, among, func(o coord.Outcome) string { return word(o.Value) })
	v.check("termination: all decide", len(c.none) == 0, "%s stayed undecided", coord.Names(c.none))
	v.check("agreement: all decide alike", len(c.order) <= 1, "%v", c)
	var wavered []guid.ID
	for _, e := range v.outcomes(coord.Decided) {
		if last, _ := v.last(e.by, coord.Decided); last.Value != e.Value {
			wavered = append(wavered, e.by)
		}
	}
	v.check("finality: no decision changes", len(wavered) == 0, "that of %s did", coord.Names(wavered))
	if len(c.order) == 1 && len(c.none) == 0 {
		v.Decision = c.order[0]
	}
	return c
}

func judgeConsensus(v *verdict) {
	p := v.plan
	v.Rounds = 1
	c := v.agreed(v.live, func(value int64) string { return strconv.FormatInt(value, 10) })
	proposed := slices.ContainsFunc(p.Graph.Members, func(id guid.ID) bool { return p.input(id) == c.example.Value })
	v.check("validity: the decision was proposed", proposed || len(c.order) == 0, "nobody proposed %d", c.example.Value)
	decided := v.outcomes(coord.Decided)
	switch {
	case len(c.none) == 0 || len(v.Crashed) == 0:
	case len(decided) > 0:
		v.note("the run is no longer bivalent: %s decided %d. But %s cannot know that, and the crash of %s looks just like a delay",
			coord.Names([]guid.ID{decided[0].by}), decided[0].Value, coord.Names(c.none), coord.Names(v.crashed))
	default:
		v.note("to %s the run is bivalent: a missing value may be lower than all the rest, or not, "+
			"and the crash of %s looks just like a delay", coord.Names(c.none), coord.Names(v.crashed))
	}
	v.exactly("messages", v.Total, v.Nodes*(v.Nodes-1), "n(n-1)")
}

func byzantine() Algorithm {
	return Algorithm{
		Name: "byzantine", Summary: "oral messages OM(m): loyal generals agree if n > 3m", Cost: "(n-1) + (n-1)(n-2) + …",
		Topology: coord.Complete, lies: true, maxNodes: 1000, judge: judgeByzantine,
		words: strings.NewReplacer("value=1", "attack", "value=2", "retreat").Replace,
		synchronous: func(p *Plan, at coord.Place) coord.Synchronous {
			general := &agreement.Byzantine{Place: at, M: p.faulty(), Commander: p.Graph.Members[0], Command: agreement.Attack}
			if p.traitor(at.Self()) {
				return treacherous{general, p, at.Self()}
			}
			return general
		},
		ticks: func(p *Plan) (int, error) {
			most := 1_000_000
			if p.Live {
				most = 50_000
			}
			if orders(p.n(), p.faulty(), most) > most {
				return 0, fmt.Errorf("OM(%d) among %d generals takes over %d messages: ask for fewer traitors or nodes", p.faulty(), p.n(), most)
			}
			return p.faulty() + 1, nil
		},
	}
}

// faulty is m: a general who crashes counts as a traitor.
func (p *Plan) faulty() int { return len(p.traitors) + len(p.crashAt) }

// orders is the cost of OM(m), or the first partial sum above limit.
func orders(n, m, limit int) (sum int) {
	for k, term := 1, 1; k <= m+1 && sum <= limit; k++ {
		term *= n - k
		sum += term
	}
	return sum
}

func judgeByzantine(v *verdict) {
	p, commander := v.plan, v.plan.Graph.Members[0]
	lieutenants := without(v.loyal, commander)
	c := v.agreed(lieutenants, func(order int64) string {
		if order == agreement.Attack {
			return "attack"
		}
		return "retreat"
	})
	if slices.Contains(v.loyal, commander) {
		v.note("the commander, %s, is loyal and orders an attack", coord.Name(commander))
		v.check("validity: they follow a loyal commander", len(c.by["retreat"]) == 0,
			"%s chose retreat, having heard it as often as attack, or more, with no way to tell who lied", coord.Names(c.by["retreat"]))
	} else {
		v.note("the commander, %s, is faulty", coord.Name(commander))
	}
	if m := p.faulty(); v.Nodes <= 3*m {
		v.note("n = %d is not above 3m = %d: no algorithm with oral messages can be sure to succeed", v.Nodes, 3*m)
	}
	bound := v.exactly
	if p.Lie == Silent || v.faulty {
		bound = v.atMost
	}
	bound("order messages", v.Messages[agreement.Order], orders(v.Nodes, p.faulty(), MaxMessages), "(n-1) + (n-1)(n-2) + …, m+1 terms")
}
