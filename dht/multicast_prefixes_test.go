package dht_test

import (
	"iter"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/testnet"
)

func TestPrefixGetsItsChannelsFromEveryPeer(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 2, dht.Config{})
	guest := sure(r.Add(ctx, dht.Guest))
	var subscribers []func() pubsub.Event
	for n, prefix := range map[*dht.Node]string{r.Node(0): "news/", guest: "ne"} {
		pull, stop := iter.Pull2(n.SubscribePrefix(ctx, prefix))
		defer stop()
		next := func() pubsub.Event {
			e, err, _ := pull()
			noError(t, err)
			return e
		}
		if e := next(); e.Kind != pubsub.Subscribed {
			t.Fatalf("the first event is %q", e.Kind)
		}
		subscribers = append(subscribers, next)
	}
	expect := func(publisher *dht.Node) {
		t.Helper()
		noError(t, publisher.PublishAll(ctx, []pubsub.Publication{
			{Channel: "other", Data: []byte("0")}, {Channel: "news/a", Data: []byte("1")}, {Channel: "news/b", Data: []byte("2")},
		}))
		for _, next := range subscribers {
			for _, want := range []string{"news/a 1", "news/b 2"} {
				if e := nextMessage(next); e.Channel+" "+string(e.Data) != want || e.Publisher != publisher.ID() {
					t.Fatalf("got %q on %q from %v, want %s", e.Data, e.Channel, e.Publisher, want)
				}
			}
		}
	}
	expect(r.Node(1))
	expect(guest)
	// A member that comes later has heard no announcement.
	newcomer := sure(r.Add(ctx, dht.Member))
	noError(t, r.Settle(ctx))
	expect(newcomer)
}
