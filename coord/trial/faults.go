package trial

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/agreement"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

func (p *Plan) chooseCrashes() error {
	p.crashAt = map[guid.ID]int{}
	for _, list := range p.Crashes {
		for crash := range strings.SplitSeq(list, ",") {
			name, when, _ := strings.Cut(crash, "@")
			step, err := strconv.Atoi(strings.TrimSpace(when))
			if err != nil || step < 0 {
				return fmt.Errorf("crash %q is not ID@STEP: 5@2 crashes process 5 once it has sent or received 2 messages", crash)
			}
			id, err := p.resolve(name, p.Graph.Members)
			if err != nil {
				return fmt.Errorf("crash: %w", err)
			}
			p.crashAt[id] = step
		}
	}
	if p.About.Name == "detector" && len(p.crashAt) == 0 && p.n() > 1 {
		r := p.rand("victim") // it needs something to detect
		p.crashAt[p.Graph.Members[r.IntN(p.n())]] = 6 + r.IntN(4)
	}
	if len(p.crashAt) == p.n() {
		return errors.New("every process would crash: spare at least one")
	}
	return nil
}

// Doomed lists the processes that are to crash.
func (p *Plan) Doomed() []guid.ID { return slices.SortedFunc(maps.Keys(p.crashAt), guid.ID.Compare) }

func (p *Plan) spared() []guid.ID { return without(p.Graph.Members, p.Doomed()...) }

func without(ids []guid.ID, these ...guid.ID) []guid.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id guid.ID) bool { return slices.Contains(these, id) })
}

func (p *Plan) chooseTraitors() error {
	count, generals := 0, p.About.Name == "byzantine"
	if p.Traitors != nil {
		count = *p.Traitors
	} else if p.Lie != "" || generals && p.n() > 3*(1+len(p.crashAt)) {
		count = 1
	}
	candidates := p.spared()
	switch {
	case !slices.Contains([]Lie{"", Contradict, Split, Erratic, Silent}, p.Lie):
		return fmt.Errorf("unknown lie %q: choose contradict, split, erratic or silent", p.Lie)
	case count == 0:
		return nil
	case !p.About.lies:
		return fmt.Errorf("%s has no traitors: only byzantine and commit-reveal do", p.About.Name)
	case count < 0 || count >= len(candidates):
		return fmt.Errorf("%d traitors leave no loyal process: give 0 to %d", count, len(candidates)-1)
	}
	r := p.rand("traitors")
	if generals && p.n() <= 3*count {
		// Past the limit, pick the run that shows why: a loyal commander, contradicted.
		candidates = without(candidates, p.Graph.Members[0])
		p.Lie = cmp.Or(p.Lie, Contradict)
	}
	r.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	p.traitors = candidates[:count]
	if generals && p.traitor(p.Graph.Members[0]) {
		p.Lie = cmp.Or(p.Lie, Split)
	}
	p.Lie = cmp.Or(p.Lie, Contradict)
	return nil
}

func (p *Plan) traitor(id guid.ID) bool { return slices.Contains(p.traitors, id) }

// deceives reports whether a traitor falsifies a message. It depends on nothing
// but the message, so that a traitor lies alike under every synchronizer.
func (p *Plan) deceives(from, to guid.ID, m coord.Message) bool {
	switch p.Lie {
	case Split:
		return p.Graph.Index(to)%2 == 0
	case Erratic:
		return p.rand("lie", append([]guid.ID{from, to}, m.Path...)...).IntN(2) == 0
	}
	return true
}

// treacherous is a general who keeps step, but lies.
type treacherous struct {
	coord.Synchronous
	plan *Plan
	self guid.ID
}

func (t treacherous) Send(tick int) []coord.Letter {
	if t.plan.Lie == Silent {
		return nil
	}
	out := t.Synchronous.Send(tick)
	for i, l := range out {
		if t.plan.deceives(t.self, l.Peer, l.Message) {
			out[i].Value = agreement.Attack + agreement.Retreat - l.Value
		}
	}
	return out
}

// tampering is an Env whose messages pass through a filter.
type tampering struct {
	proc.Env
	filter func(to guid.ID, m *coord.Message) (send bool)
}

func (t tampering) Send(to guid.ID, sent proc.Message) {
	if m := sent.(coord.Message); t.filter(to, &m) {
		t.Env.Send(to, m)
	}
}

// cheat returns a traitor's part in commit-reveal.
func (p *Plan) cheat(place coord.Place) coord.Process {
	face := func(filter func(to guid.ID, m *coord.Message) bool) coord.Process {
		masked := place
		masked.Env, masked.Report = tampering{place.Env, filter}, func(coord.Outcome) {}
		return &election.CommitReveal{Place: masked}
	}
	if p.Lie == Split {
		return twoFaced{
			face(func(to guid.ID, m *coord.Message) bool { return p.deceives(place.Self(), to, *m) }),
			face(func(to guid.ID, m *coord.Message) bool { return !p.deceives(place.Self(), to, *m) }),
		}
	}
	return face(func(to guid.ID, m *coord.Message) bool {
		if m.Kind != election.Reveal || !p.deceives(place.Self(), to, *m) {
			return true
		}
		m.Value++
		return p.Lie != Silent
	})
}

// twoFaced plays two honest parts at once, each to its own audience.
type twoFaced [2]coord.Process

func (t twoFaced) Start() {
	t[0].Start()
	t[1].Start()
}

func (t twoFaced) Receive(from guid.ID, m coord.Message) {
	t[0].Receive(from, m)
	t[1].Receive(from, m)
}
