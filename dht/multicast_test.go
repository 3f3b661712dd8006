package dht_test

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/testnet"
)

// listen subscribes, and returns what waits for the next event.
func listen(ctx context.Context, t *testing.T, n *dht.Node) func() pubsub.Event {
	pull, stop := iter.Pull2(n.Subscribe(ctx, "news"))
	t.Cleanup(stop)
	next := func() pubsub.Event {
		t.Helper()
		e, err, _ := pull()
		noError(t, err)
		return e
	}
	if e := next(); e.Kind != pubsub.Subscribed {
		t.Fatalf("the first event is %q", e.Kind)
	}
	return next
}

func TestGuestsMulticastByTheirRole(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 3, dht.Config{})
	writer, reader, cacher := sure(r.Add(ctx, dht.Guest)), sure(r.Add(ctx, dht.ReadOnly)), sure(r.Add(ctx, dht.CacheOnly))
	wantKind(t, reader.Publish(ctx, "news", nil), kv.ErrDenied)
	wantKind(t, writer.Publish(ctx, "news", make([]byte, pubsub.MaxMessage+1)), kv.ErrTooLarge)
	for _, err := range cacher.Subscribe(ctx, "news") {
		wantKind(t, err, kv.ErrDenied)
	}
	_, err := writer.Route(ctx, "any", guid.ID{}, nil)
	wantKind(t, err, kv.ErrDenied)
	// The member judges for itself, whatever the guest's own program does.
	for guest, protocol := range map[*dht.Node]string{reader: "kringle/publish", cacher: "kringle/subscribe"} {
		s := sure(guest.OpenStream(ctx, r.Node(0).ID(), protocol))
		_, _ = s.Write([]byte{0, 0, 0, 4, 1, 'c', 0, 0})
		if _, err := s.Read(make([]byte, 1)); err == nil {
			t.Errorf("a %s guest was served %s", guest.Role(), protocol)
		}
		s.Close()
	}

	atGuest, atMember := listen(ctx, t, reader), listen(ctx, t, r.Node(0))
	largest := bytes.Repeat([]byte{7}, pubsub.MaxMessage)
	noError(t, writer.Publish(ctx, "news", largest))
	for _, next := range []func() pubsub.Event{atGuest, atMember} {
		if e := nextMessage(next); e.Publisher != writer.ID() || !bytes.Equal(e.Data, largest) {
			t.Fatalf("got %d bytes from %v", len(e.Data), e.Publisher)
		}
	}

	// The guest's member dies, and the guest goes on at another.
	lost := sure(reader.Root(ctx, reader.ID()))
	i := slices.IndexFunc(r.Nodes(), func(n *dht.Node) bool { return n.ID() == lost })
	r.Kill(i)
	if e := atGuest(); e.Kind != pubsub.Gap {
		t.Fatalf("got %q in place of a gap", e.Kind)
	}
	publishing, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for publishing.Err() == nil {
			_ = writer.Publish(publishing, "news", []byte("after"))
		}
	}()
	if e := nextMessage(atGuest); string(e.Data) != "after" {
		t.Fatalf("got %.20q", e.Data)
	}
}

func nextMessage(next func() pubsub.Event) pubsub.Event {
	for {
		if e := next(); e.Kind == pubsub.Message {
			return e
		}
	}
}

func TestSubscriberThatDoesNotReadGetsAGap(t *testing.T) {
	t.Parallel()
	ctx, n := bounded(t), testnet.ForTest(t, 1, dht.Config{}).Node(0)
	next := listen(ctx, t, n)
	buffer := make([]byte, pubsub.MaxMessage)
	for i := range 20 {
		buffer[0] = byte(i)
		noError(t, n.Publish(ctx, "news", buffer))
	}
	var got []byte
	for len(got) < 16 {
		got = append(got, nextMessage(next).Data[0])
	}
	if e := next(); e.Kind != pubsub.Gap || !slices.Equal(got, []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}) {
		t.Fatalf("got %v, and then %q", got, e.Kind)
	}
	n.Abort()
	for _, err := range n.Subscribe(ctx, "news") {
		wantKind(t, err, dht.ErrClosed)
	}
}
