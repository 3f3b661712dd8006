package machine

import (
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

func TestPreparedEntriesAreBoundedAndEndWithTheirIntents(t *testing.T) {
	var m Machine
	steps := []wire.TxnStep{{Value: make([]byte, 1<<20)}}
	keys := "abcdefghijkl"
	for _, key := range keys {
		next := prepared{logged: store.Part{Data: steps[0].Value}}
		next.add(userName(string(key)), steps)
		m.keepPrepared(nil, next)
	}
	if len(m.prepared) != maxPreparedBytes>>20 || m.preparedFor(userName("a")) != nil || m.preparedFor(userName("l")) == nil {
		t.Fatalf("%d entries are kept, or not the latest", len(m.prepared))
	}
	for _, key := range keys {
		m.keepPrepared([]change{{name: intentName(userName(string(key))), kind: wire.Removed}}, prepared{})
	}
	if len(m.prepared) != 0 {
		t.Fatalf("%d entries outlast their intents", len(m.prepared))
	}
}
