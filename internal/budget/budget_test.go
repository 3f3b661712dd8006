package budget

import "testing"

func takeAll(l *ledger, u Use) (n int) {
	for l.take(u) {
		n++
	}
	return n
}

func TestGreedyClientsLeaveRoomForAllOthers(t *testing.T) {
	l := ledger{limit: func() int { return 1024 }}
	if n := takeAll(&l, Redis); n != 512 {
		t.Fatalf("Redis clients got %d", n)
	}
	for _, u := range []Use{API, Cache, Link} {
		if n := takeAll(&l, u); n < 32 {
			t.Fatalf("use %d got %d", u, n)
		}
	}
	if l.exhausted() {
		t.Fatal("the store may not grow")
	}
	l.add(Redis, -512)
	if !l.take(API) {
		t.Fatal("returned descriptors are not given out again")
	}
}

func TestStoreThatHasGrownToItsLimitCanStillBeReached(t *testing.T) {
	l := ledger{limit: func() int { return 1024 }}
	for !l.exhausted() {
		l.add(Store, 1)
	}
	for _, u := range []Use{API, Redis, Cache, Link} {
		if n := takeAll(&l, u); n < 32 {
			t.Fatalf("use %d got %d", u, n)
		}
	}
	if l.total() > 1000 {
		t.Fatalf("%d are held", l.total())
	}
}
