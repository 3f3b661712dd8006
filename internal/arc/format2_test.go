package arc

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// The release of data format 2 wrote the bytes in this file.

var format2Members = wire.Members{
	{ID: 1, Peer: guid.ID{Hi: 2, Lo: 3}, Life: 4},
	{ID: 5, Peer: guid.ID{Hi: 6, Lo: 7}, Life: 8, Seat: wire.Learner},
}

const format2MembersHex = "0201000000000000000200000000000000030000000000000004000500000000000000060000000000000007000000000000000801"

func unhex(s string) []byte {
	data, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return data
}

// logged wraps an entry's bytes as Raft's log has them.
func logged(data []byte, changesMembers bool) *pb.Entry {
	if !changesMembers {
		return &pb.Entry{Data: data}
	}
	change, err := proto.Marshal(&pb.ConfChangeV2{Context: data})
	if err != nil {
		panic(err)
	}
	return &pb.Entry{Type: pb.EntryConfChangeV2.Enum(), Data: change}
}

var format2Entries = map[string]wire.Entry{
	"00c80190030100000000000000010203040000000000000005020305016b0176030680a8d6b9070d0000": {Batch: wire.Batch{
		Time: wire.Time{Earlier: 100, Later: 200},
		Commands: []wire.Command{{Stamp: wire.Stamp{Session: 1, Slot: 2, Seq: 3, Since: 4}, Position: 5, Op: wire.Op{
			Op:    kv.Op{Kind: kv.Put, Key: "k", Value: []byte("v"), If: kv.IfVersion, Version: 6, TTL: time.Second, KeepTTL: true, Delta: -7},
			Table: wire.Locks, Manifest: true,
		}}},
	}},
	"010a" + format2MembersHex: {Epoch: 10, Members: format2Members},
	"020a00":                   {Epoch: 10, Split: true},
	"030000":                   {Scrub: true},
}

func TestEntriesOfBothFormatsReadAlike(t *testing.T) {
	for old, want := range format2Entries {
		for _, data := range [][]byte{unhex(old), codec.Append(nil, &want)} {
			got, err := decodeEntry(logged(data, want.Members != nil))
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%x reads as %+v: %v", data, got, err)
			}
		}
	}
}

func TestHeadersAndMarkersOfBothFormatsReadAlike(t *testing.T) {
	// With 11 bits, a marker of format 2 starts with the same byte as a tagged one.
	const descriptor = "010bde0a090a0b" + format2MembersHex + "0c010d0e"
	desc := &wire.Descriptor{
		Arc: wire.ArcOf(0xabc<<52, 11), Generation: 9, Epoch: wire.Point{Index: 10, Term: 11},
		Members: format2Members, NextID: 12, Splits: []wire.Point{{Index: 13, Term: 14}},
	}
	readsAlike(t, descriptor+"0f10110124260100000000000000041401", &savedHeader{
		header{desc: desc, applied: wire.Point{Index: 15, Term: 16}, id: 1, life: 4, retired: true},
		machine.Header{Level: machine.LevelBase, Version: 17, Dependents: true, Space: 20, Size: machine.Size{Bytes: 18, Estimated: true}},
	})
	readsAlike(t, "0bde0a0902"+descriptor, &marker{desc.Arc, 9, 2, desc})
}

func readsAlike[T any, P codec.Pointer[T]](t *testing.T, old string, want P) {
	t.Helper()
	for _, data := range [][]byte{unhex(old), codec.Append(nil, want)} {
		got, err := decodeStored[T, P](data)
		if err != nil || !reflect.DeepEqual(P(got), want) {
			t.Errorf("%x reads as %+v: %v", data, got, err)
		}
	}
}

// laterEntry has a field that this release does not know.
type laterEntry struct{ wire.Entry }

func (e *laterEntry) Code(c *codec.Codec) { field.Code(c, e) }

func (e *laterEntry) Fields(c *codec.Codec) {
	e.Entry.Fields(c)
	field.Bool(c, 99, new(true))
}

func TestAnEntryIsReadWholeOrNotAtAll(t *testing.T) {
	split := codec.Append(nil, &wire.Entry{Split: true})
	for name, e := range map[string]*pb.Entry{
		"a later field":               logged(codec.Append(nil, &laterEntry{}), false),
		"a cut entry":                 logged(split[:len(split)-1], false),
		"an unknown kind of format 2": logged([]byte{4, 0, 0}, false),
		"members that Raft overlooks": logged(codec.Append(nil, &wire.Entry{Members: format2Members}), false),
		"a change without members":    logged(split, true),
	} {
		if _, err := decodeEntry(e); !errors.Is(err, machine.ErrUnsupported) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func FuzzDecodeEntry(f *testing.F) {
	for old, entry := range format2Entries {
		f.Add(unhex(old))
		f.Add(codec.Append(nil, &entry))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decodeEntry(logged(data, false))
		if err != nil {
			return
		}
		second, err := decodeEntry(logged(codec.Append(nil, &first), false))
		if err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
