package trust

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// members returns what each of n members of one ring knows.
func members(t *testing.T, n int) (all []*Epochs) {
	founder := Found(3)
	for range n {
		key := NewKey()
		id, _ := Admitted(key, founder.Ring, founder.Admit(key.Public(), ring.Member, 1))
		all = append(all, must(OpenEpochs(t.TempDir(), id)))
	}
	return all
}

func (e *Epochs) peer() Peer { return Peer{e.id.ID(), e.id.Role()} }

func (e *Epochs) next(remaining ...*Epochs) *wire.Epochs {
	peers := []Peer{e.peer()}
	for _, other := range remaining {
		peers = append(peers, other.peer())
	}
	return must(e.Next(peers))
}

// tell passes on what a link would, and reports whether it was news.
func (e *Epochs) tell(to *Epochs) bool {
	told := e.For(to.peer(), to.Public().Pass)
	return told != nil && must(to.Merge(told))
}

func TestEvictedMemberCannotStartAnEpochOnceAnotherIsAnnounced(t *testing.T) {
	all := members(t, 3)
	a, b, evicted := all[0], all[1], all[2]
	next, rival := a.next(b), evicted.next(a, b)
	b.Announce(&next.Heads[0])
	if !b.Admits(evicted.peer(), nil) || len(b.Public().Heads) > 0 {
		t.Fatal("the announcement can be noticed")
	}
	b.Announce(&rival.Heads[0])
	if must(b.Merge(rival)) {
		t.Fatal("the evicted member won the race")
	}
	if !must(b.Merge(next)) || b.Admits(evicted.peer(), nil) || b.tell(evicted) {
		t.Fatal("the evicted member remains")
	}

	// Nor does it help to go on from its own epoch, or to claim the other's key.
	must(evicted.Merge(rival))
	longer := evicted.next(a, b)
	claiming := evicted.next(a, b)
	claiming.Heads[0].Past = append(claiming.Heads[0].Past, wire.Endorsement{Key: next.Heads[0].Key})
	posing := evicted.next(a, b)
	posing.Heads[0].Author.Key = a.id.Key.Public()
	for i, attempt := range []*wire.Epochs{rival, longer, claiming, posing, members(t, 1)[0].next(a, b)} {
		if must(b.Merge(attempt)) {
			t.Errorf("attempt %d was taken", i)
		}
	}
}

func TestRosterAndPassHoldForOneRole(t *testing.T) {
	a := members(t, 1)[0]
	guest := Peer{NewKey().Public().ID(), ring.Guest}
	old := must(a.Issue(ring.Member, time.Now().Add(time.Hour)))
	must(a.Merge(must(a.Next([]Peer{a.peer(), guest}))))
	if !a.Admits(guest, nil) || a.Admits(Peer{guest.ID, ring.Member}, nil) || len(a.For(guest, nil).Secrets) > 0 {
		t.Error("a guest on the roster can become a member, or is not on it")
	}
	joiner := Peer{NewKey().Public().ID(), ring.ReadOnly}
	if a.Welcome(old.Grant, joiner) != nil {
		t.Error("a ticket outlasts its epoch")
	}
	ticket := must(ParseTicket(must(a.Issue(ring.ReadOnly, time.Now().Add(time.Hour))).Text()))
	given := a.Welcome(ticket.Grant, joiner)
	if !a.Admits(joiner, given.Pass) || a.Admits(Peer{joiner.ID, ring.Member}, given.Pass) || len(given.Secrets) > 0 {
		t.Error("a pass does not hold for just its role")
	}
	if ticket.Epoch != given.Heads[0].Key.ID() {
		t.Error("the ticket does not name its epoch")
	}
}

func TestEvictionsThatCrossBothHold(t *testing.T) {
	all := members(t, 5)
	a, b, x, y, down := all[0], all[1], all[2], all[3], all[4]
	must(a.Merge(a.next(b, y, down)))
	must(b.Merge(b.next(a, x, down)))
	a.tell(y)
	b.tell(x)
	if !a.tell(b) || !b.tell(a) || a.Admits(x.peer(), nil) || a.Admits(y.peer(), nil) || !a.Admits(down.peer(), nil) {
		t.Fatal("the two epochs were not merged")
	}
	if _, err := a.Issue(ring.Member, time.Now()); !errors.Is(err, ErrNoKey) {
		t.Fatal("a ticket was sealed with a key that an evicted member holds")
	}
	if must(a.Merge(y.next(a))) || must(a.Merge(x.next(a))) {
		t.Fatal("an evicted member replaced the epoch whose key it holds")
	}
	must(a.Merge(a.next(b, down)))
	for _, other := range []*Epochs{b, down} {
		a.tell(other)
		reopened := must(OpenEpochs(filepath.Dir(other.path), other.id))
		if _, err := reopened.Issue(ring.Member, time.Now()); err != nil || len(reopened.Public().Heads) != 1 {
			t.Fatalf("the third epoch does not replace both: %v", err)
		}
	}
}
