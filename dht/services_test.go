package dht_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet"
)

type receiverFunc func(guid.ID, proc.Message)

func (f receiverFunc) Receive(from guid.ID, m proc.Message) { f(from, m) }

func TestServicesReachPeersThatTheyHaveNeverMet(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 8, dht.Config{LeafSet: 6})
	asker := r.Node(0)
	for _, n := range r.Nodes()[:7] {
		n.HandleAsk("name", dht.Member, func(_ context.Context, request []byte) []byte {
			return append(request[:len(request):len(request)], n.ID().String()...)
		})
		n.Run("echo", func(env proc.Env) proc.Process { return receiverFunc(env.Send) })
	}
	replies, unreached, err := asker.Ask(ctx, "name", []byte("I am "))
	if err != nil || len(replies) != 7 || len(unreached) > 0 {
		t.Fatalf("%d replies, %q unreached, %v", len(replies), unreached, err)
	}
	if _, err := asker.AskPeer(ctx, r.Node(7).ID(), "name", nil); !errors.Is(err, kv.ErrUnavailable) {
		t.Fatalf("asking a peer with no handler: %v", err)
	}

	echoes := make(chan guid.ID, len(replies))
	var want []guid.ID
	for _, reply := range replies {
		if string(reply.Data) != "I am "+reply.Peer.String() {
			t.Fatalf("%v says %q", reply.Peer, reply.Data)
		}
		want = append(want, reply.Peer)
	}
	defer asker.Run("echo", func(env proc.Env) proc.Process {
		for _, peer := range want {
			env.Send(peer, []byte("hello"))
		}
		return receiverFunc(func(from guid.ID, _ proc.Message) { echoes <- from })
	})()
	waitUntil(t, "all have echoed", func() bool { return len(echoes) == len(want) })
	for range want {
		if from := <-echoes; !slices.Contains(want, from) {
			t.Fatalf("%v echoed", from)
		}
	}
}
