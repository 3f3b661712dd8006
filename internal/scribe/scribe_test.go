package scribe_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/testnet/sim"
	"github.com/kringle/kringle/testnet/simpastry"
)

var (
	faultSeeds = flag.Int("multicast-seeds", 20, "runs of multicast under faults")
	news       = scribe.Key("news")
)

type ring struct {
	*simpastry.Ring
	*testing.T
	members []*member
	// taken lists the messages that a root has taken.
	taken []publication
}

type publication struct {
	text  string
	began time.Duration
}

type member struct {
	*scribe.Scribe
	node   *simpastry.Peer
	cancel func()
	// subscribed and lastGap are zero until there is such an event.
	subscribed, lastGap time.Duration
	got                 map[string]bool
	last                map[guid.ID]int
	published           int
}

func newRing(t *testing.T, seed uint64, peers int) *ring {
	r := &ring{Ring: simpastry.New(seed), T: t}
	r.LeafSet = 8
	r.Latency = func(_, _ *sim.Node) time.Duration { return 5 * time.Millisecond }
	for range peers {
		r.join()
	}
	r.pass(3 * time.Second)
	return r
}

func (r *ring) pass(d time.Duration) { r.World.Run(d) }

func (r *ring) join() *member {
	m := &member{got: map[string]bool{}, last: map[guid.ID]int{}}
	var err error
	m.node, err = r.Join(func(p pastry.Peer) pastry.Application {
		m.Scribe = scribe.New(p)
		return m.Scribe
	})
	if err != nil {
		r.Fatal(err)
	}
	r.members = append(r.members, m)
	return m
}

func (r *ring) live() []*member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return m.node.Crashed() || m.node.Frozen() })
}

func (r *ring) pick() *member {
	live := r.live()
	return live[r.Rand().IntN(len(live))]
}

func (r *ring) root() *member {
	return slices.MinFunc(r.live(), func(a, b *member) int { return news.Nearer(a.node.Self(), b.node.Self()) })
}

// subscribe fails the test on a message that comes twice or out of order.
func (r *ring) subscribe(m *member) {
	m.cancel, _ = m.Subscribe(news, func(e pubsub.Event) {
		if (e.Kind == pubsub.Subscribed) != (m.subscribed == 0) {
			r.Errorf("%s came, with the subscription at %v", e.Kind, m.subscribed)
		}
		switch e.Kind {
		case pubsub.Subscribed:
			m.subscribed = r.Now()
		case pubsub.Gap:
			m.lastGap = r.Now()
		default:
			var publisher string
			var number int
			_, _ = fmt.Sscan(string(e.Data[:min(len(e.Data), 40)]), &publisher, &number)
			if number <= m.last[e.Publisher] || publisher != e.Publisher.Short() {
				r.Errorf("message %d of %s came after its message %d", number, publisher, m.last[e.Publisher])
			}
			m.last[e.Publisher] = number
			m.got[fmt.Sprintln(publisher, number)] = true
		}
	})
}

func (r *ring) subscribeAll() {
	for _, m := range r.members {
		r.subscribe(m)
	}
	r.pass(time.Second)
}

func (r *ring) publish(m *member, size int) (outcome *error) {
	m.published++
	p := publication{fmt.Sprintln(m.node.Self().Short(), m.published), r.Now()}
	data := append([]byte(p.text), make([]byte, max(size-len(p.text), 0))...)
	outcome = new(errPending)
	m.Publish(news, m.node.Self(), data, func(err error) {
		*outcome = err
		if err == nil {
			r.taken = append(r.taken, p)
		}
	})
	return outcome
}

var errPending = errors.New("pending")

// audit wants each message at each subscriber, or else a gap after it was published.
func (r *ring) audit() (missed int) {
	r.Helper()
	for _, m := range r.live() {
		for _, p := range r.taken {
			if m.cancel == nil || m.got[p.text] || m.subscribed >= p.began {
				continue
			}
			missed++
			if m.subscribed == 0 || m.lastGap < p.began {
				r.Fatalf("%s missed %q of %v in silence: it subscribed at %v, and its last gap was at %v",
					m.node.Self().Short(), p.text, p.began, m.subscribed, m.lastGap)
			}
		}
	}
	return missed
}

// expectAll publishes for a while, and wants every message everywhere.
func (r *ring) expectAll(messages int) {
	r.Helper()
	r.taken = nil
	for range messages {
		r.publish(r.pick(), 0)
		r.pass(20 * time.Millisecond)
	}
	r.pass(12 * time.Second)
	if missed := r.audit(); missed > 0 || len(r.taken) != messages {
		r.Fatalf("%d of %d messages were taken, and %d deliveries were missed", len(r.taken), messages, missed)
	}
}

func (r *ring) edges() (n int) {
	for _, m := range r.live() {
		n += m.Children(news)
	}
	return n
}

func TestTreeDeliversAllAndGoesWithItsSubscribers(t *testing.T) {
	r := newRing(t, 1, 60)
	r.subscribeAll()
	r.expectAll(100)
	if r.edges() != 59 || r.root().Children(news) == 59 {
		t.Errorf("the tree has %d edges, %d of them at the root", r.edges(), r.root().Children(news))
	}
	for _, m := range r.members {
		if m.lastGap != 0 {
			t.Fatal("a calm ring had a gap")
		}
		m.cancel()
	}
	if r.pass(10 * time.Second); r.edges() != 0 {
		t.Errorf("%d edges are left", r.edges())
	}
}

func TestLostPacketsAreSentAgain(t *testing.T) {
	r := newRing(t, 2, 40)
	r.subscribeAll()
	r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
		_, ours := m.(*wire.Letter)
		return sim.Fate{Lost: ours && r.Rand().IntN(50) == 0}
	}
	r.expectAll(200)
}

func TestTreeRepairsItself(t *testing.T) {
	r := newRing(t, 3, 60)
	r.subscribeAll()
	for range 3 {
		slices.MaxFunc(r.live(), func(a, b *member) int { return a.Children(news) - b.Children(news) }).node.Crash()
		r.root().node.Crash()
		r.pass(12 * time.Second)
		r.expectAll(10)
	}
}

func TestSlowChildHoldsNobodyUpAndIsToldOfItsGap(t *testing.T) {
	r := newRing(t, 4, 4)
	r.subscribeAll()
	root := r.root()
	slow := r.members[(slices.Index(r.members, root)+1)%4]
	sent := 0
	r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		letter, ours := m.(*wire.Letter)
		if ours && to == slow.node.Self() {
			sent += len(letter.Data)
			return sim.Fate{Late: 2 * time.Second}
		}
		return sim.Fate{}
	}
	for range 40 {
		outcome := r.publish(root, pubsub.MaxMessage)
		if !r.RunUntil(func() bool { return *outcome == nil }, 100*time.Millisecond) {
			t.Fatalf("a publisher was held up: %v", *outcome)
		}
	}
	if sent > 2*pubsub.MaxMessage {
		t.Errorf("%d bytes are on their way to the slow child", sent)
	}
	r.Fate = nil
	r.pass(10 * time.Second)
	if missed := r.audit(); missed == 0 || missed != 40-len(slow.got) {
		t.Errorf("%d deliveries were missed, and the slow child got %d of 40", missed, len(slow.got))
	}
}

func TestPublisherIsToldWhatBecameOfItsMessage(t *testing.T) {
	r := newRing(t, 5, 4)
	m := r.members[(slices.Index(r.members, r.root())+1)%4]
	r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
		_, ours := m.(*wire.Letter)
		return sim.Fate{Lost: ours}
	}
	var outcomes []*error
	for range 65 {
		outcomes = append(outcomes, r.publish(m, pubsub.MaxMessage))
	}
	if !errors.Is(*outcomes[64], kv.ErrUnavailable) {
		t.Errorf("past the bound: %v", *outcomes[64])
	}
	r.pass(12 * time.Second)
	if !errors.Is(*outcomes[0], kv.ErrUnknown) || !errors.Is(*outcomes[1], kv.ErrUnavailable) {
		t.Errorf("sent: %v; never sent: %v", *outcomes[0], *outcomes[1])
	}
}

func TestPublishingOutlastsASlowLink(t *testing.T) {
	r := newRing(t, 7, 4)
	r.subscribeAll()
	r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) (f sim.Fate) {
		if letter, ours := m.(*wire.Letter); ours && len(letter.Data) > 1000 {
			f.Late = 4 * time.Second
		}
		return f
	}
	outcome := r.publish(r.members[(slices.Index(r.members, r.root())+1)%4], 2000)
	if r.pass(20 * time.Second); *outcome != nil || r.audit() > 0 {
		t.Fatal(*outcome)
	}
}

// The others take the root for dead, while it sees nothing wrong.
func TestRootLearnsThatAnotherStoodIn(t *testing.T) {
	r := newRing(t, 6, 4)
	root := r.root()
	r.subscribe(root)
	r.pass(time.Second)
	r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		if to == root.node.Self() || from != root.node.Node {
			return sim.Fate{}
		}
		// What the root sends is lost, but it still hears from all.
		r.Node(to).Send(root.node.Self(), &wire.Pong{})
		return sim.Fate{Lost: true}
	}
	r.pass(5 * time.Second)
	r.publish(r.members[(slices.Index(r.members, root)+1)%4], 0)
	r.pass(time.Second)
	r.Fate = nil
	r.pass(10 * time.Second)
	if missed := r.audit(); missed != 1 {
		t.Fatalf("%d deliveries were missed", missed)
	}
}

// The peer that stood in dies before it can report, so the root must notice by itself.
func TestRootThatWasAwayReportsAGap(t *testing.T) {
	for _, frozen := range []bool{true, false} {
		r := newRing(t, 8, 4)
		root := r.root()
		r.subscribe(root)
		r.pass(time.Second)
		r.Fate = func(from *sim.Node, to guid.ID, _ proc.Message) sim.Fate {
			return sim.Fate{Lost: !frozen && (from == root.node.Node || to == root.node.Self())}
		}
		others := slices.DeleteFunc(r.live(), func(m *member) bool { return m == root })
		if frozen {
			root.node.Freeze()
		}
		r.pass(5 * time.Second)
		r.publish(others[0], 0)
		r.pass(time.Second)
		slices.MinFunc(others, func(a, b *member) int { return news.Nearer(a.node.Self(), b.node.Self()) }).node.Crash()
		r.Fate = nil
		root.node.Thaw()
		r.pass(time.Minute)
		if missed := r.audit(); missed != 1 {
			t.Fatalf("frozen: %t; %d deliveries were missed", frozen, missed)
		}
	}
}

func TestNothingComesTwiceOrGoesMissingInSilence(t *testing.T) {
	for seed := range uint64(*faultSeeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := newRing(t, seed, 12+int(seed%3)*12)
			r.subscribeAll()
			for range 4 {
				r.disturb()
				r.pass(45 * time.Second)
				r.audit()
				r.expectAll(5)
			}
		})
	}
}

// disturb publishes for ten seconds on a bad network, with one more fault.
func (r *ring) disturb() {
	cutOff := map[guid.ID]bool{}
	r.Fate = func(from *sim.Node, to guid.ID, _ proc.Message) (f sim.Fate) {
		switch r.Rand().IntN(50) {
		case 0:
			f.Lost = true
		case 1:
			f.Late = time.Duration(r.Rand().IntN(3000)) * time.Millisecond
		case 2:
			f.Again = time.Duration(r.Rand().IntN(3000)) * time.Millisecond
		}
		f.Lost = f.Lost || cutOff[from.Self()] != cutOff[to]
		return f
	}
	victim := r.pick()
	if r.Rand().IntN(2) == 0 {
		victim = r.root()
	}
	for i := range 100 {
		r.publish(r.pick(), 0)
		r.pass(100 * time.Millisecond)
		if i != 20 {
			continue
		}
		switch r.Rand().IntN(4) {
		case 0:
			victim.node.Crash()
		case 1:
			victim.node.Freeze()
			r.After(time.Duration(r.Rand().IntN(8000))*time.Millisecond, victim.node.Thaw)
		case 2:
			for range 3 {
				cutOff[victim.node.Self()] = true
				victim = r.pick()
			}
		case 3:
			r.subscribe(r.join())
		}
	}
	r.Fate = nil
}

func FuzzReceive(f *testing.F) {
	key := news.Bytes()
	for kind := range byte(7) {
		f.Add(slices.Concat([]byte{kind}, key[:], []byte{1, 1, 1, 1, 1, 1, 1, 1, 3, 2, 0}))
		f.Add(slices.Concat([]byte{kind}, key[:], []byte{1, 1, 1, 1, 1, 1, 1, 1, 3, 2, 1, 0}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newRing(t, 1, 3)
		for _, m := range r.members {
			_, _ = m.Subscribe(news, func(pubsub.Event) {})
		}
		r.pass(time.Second)
		for _, m := range r.members {
			for _, from := range r.members {
				m.Receive(from.node.Self(), data)
			}
		}
		r.pass(5 * time.Second)
		outcome := r.publish(r.members[0], 0)
		if r.pass(5 * time.Second); *outcome != nil {
			t.Fatal(*outcome)
		}
	})
}
