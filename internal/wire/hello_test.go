package wire

import (
	"bytes"
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestHelloSkipsTheFieldsOfLaterReleases(t *testing.T) {
	want := &Hello{
		Versions: Versions{2, 7}, Ring: PublicKey{1}, Credential: Credential{Ticket: 2}, Boot: 3, Machine: 4, Bans: 5,
		Address: &Address{Serial: 6, Multiaddrs: []string{"a"}}, Clock: -7, Binding: &Binding{Key: PublicKey{8}},
		Observed: "b", Relays: true,
	}
	data := Append(nil, want)
	data, end := data[:len(data)-1], data[len(data)-1]
	data = protowire.AppendVarint(protowire.AppendTag(data, 100, protowire.VarintType), 1)
	data = protowire.AppendBytes(protowire.AppendTag(data, 101, protowire.BytesType), []byte("zone"))
	data = protowire.AppendFixed64(protowire.AppendTag(data, 102, protowire.Fixed64Type), 1)
	data = append(data, end)
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if _, err := Decode(data[:len(data)-1]); err == nil {
		t.Fatal("a hello that is cut short was read")
	}
}

func TestPeersAgreeOnTheLatestCommonVersion(t *testing.T) {
	for other, want := range map[Versions]uint64{{1, 2}: 0, {1, 3}: 3, {4, 4}: 4, {2, 9}: 5, {5, 6}: 5, {6, 9}: 0} {
		if got, ok := (Versions{3, 5}).Agree(other); ok != (want != 0) || ok && got != want {
			t.Errorf("with %v: %d, %v", other, got, ok)
		}
	}
}

func TestRouteCarriesAPayloadOfALaterRelease(t *testing.T) {
	data := Append(nil, &Route{Hops: 1, Payload: &Opaque{Tag: 250, Body: []byte("later")}})
	m, err := Decode(data)
	if err != nil || !bytes.Equal(Append(nil, m), data) || !bytes.HasSuffix(data, []byte("\xfa\x01later")) {
		t.Fatalf("%q came back as %+v, %v", data, m, err)
	}
}
