package dht

import (
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
)

func TestASettingIsReadOnlyIfAnotherMemberHasADifferentOne(t *testing.T) {
	ctx, first, second := memberAndGuest(t, Member)
	var settings [2]*setting
	for i, n := range []*Node{first, second} {
		// It does not follow the ring, so that only the test reads.
		s := &setting{n: n, name: "letters", apply: func([]byte) {}, turn: semaphore.NewWeighted(1)}
		n.HandleAsk(s.digestTopic(), Member, s.digest)
		settings[i] = s
	}
	if _, err := settings[0].do(ctx, kv.Op{Kind: kv.Put, Value: []byte("new")}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"", "new"} {
		if err := settings[1].refreshUnlessShared(ctx, []guid.ID{first.ID()}); err != nil || string(settings[1].value) != want {
			t.Fatalf("it has %q, want %q: %v", settings[1].value, want, err)
		}
		if err := settings[0].Refresh(ctx); err != nil {
			t.Fatal(err)
		}
	}
}
