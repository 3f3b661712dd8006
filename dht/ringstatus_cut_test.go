package dht

import (
	"testing"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

func TestDroppedAnswersDoNotPassForLostArcs(t *testing.T) {
	holder := guid.ID{Hi: 1}
	copies := map[guid.ID][]wire.Copy{}
	for digit := range uint64(15) {
		d := wire.Descriptor{Arc: wire.ArcOf(digit<<60, 4), Members: wire.Members{{ID: 1, Peer: holder}}}
		copies[holder] = append(copies[holder], wire.Copy{Descriptor: d, ID: 1})
	}
	many, few := []Reply{{Data: make([]byte, 3<<20)}}, []Reply{{Data: make([]byte, 1<<10)}}
	if !cutShort(many, []string{"f"}, copies) {
		t.Error("the arc under the dropped prefix passes for lost")
	}
	if cutShort(many, []string{"3"}, copies) || cutShort(many, nil, copies) || cutShort(few, []string{"f"}, copies) {
		t.Error("a lost arc passes for dropped answers")
	}
}
