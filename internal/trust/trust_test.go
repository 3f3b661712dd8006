package trust

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func sampleTicket() Ticket {
	t := must((&Epochs{id: Found(3)}).Issue(ring.ReadOnly, time.Now()))
	t.Multiaddrs = []ma.Multiaddr{ma.StringCast("/ip4/192.0.2.1/tcp/7420"), ma.StringCast("/dns/peer.example/tcp/1")}
	return t
}

func TestTicketSurvivesPasting(t *testing.T) {
	want := sampleTicket()
	text := want.Text()
	for _, pasted := range []string{
		text, " " + text + "\r\n", strings.ToUpper(text), "'" + text + "'", "“" + text + "”", "\ufeff" + text,
		text[:40] + " \\\r\n> " + text[40:], "peer up --join " + text,
	} {
		if got, err := ParseTicket(pasted); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %v", pasted, err)
		}
	}
}

func TestEveryTypoAndCutIsFound(t *testing.T) {
	text := sampleTicket().Text()
	for i := range text {
		damaged := []string{text[:i], text[:i] + text[i+1:]}
		for _, r := range "abcdefghijklmnopqrstuvwxyz0123456789" {
			if r != rune(text[i]) {
				damaged = append(damaged, text[:i]+string(r)+text[i+1:])
			}
		}
		for _, d := range damaged {
			if _, err := ParseTicket(d); !errors.Is(err, ErrTicket) || strings.Contains(err.Error(), text[20:40]) {
				t.Fatalf("%q: %v", d, err)
			}
		}
	}
}

func FuzzTicket(f *testing.F) {
	sample := sampleTicket()
	f.Add(sample.Text(), codec.Append(nil, &sample))
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		ticket, err := ParseTicket(text)
		// The checksum stops nearly all changed text, so the body is fuzzed too.
		if err != nil && codec.Decode(body, &ticket) != nil {
			return
		}
		if again, err := ParseTicket(ticket.Text()); err != nil || again.Text() != ticket.Text() {
			t.Fatalf("%+v does not survive its own text: %v", ticket, err)
		}
	})
}

func TestGrantCannotBeChanged(t *testing.T) {
	id, now := &Epochs{id: Found(3)}, time.Unix(1e9, 0)
	bans, _ := OpenBans(filepath.Join(t.TempDir(), "bans"))
	g := must(id.Issue(ring.Guest, now.Add(time.Hour))).Grant
	if id.Judge(g, bans, now) != wire.Accepted || id.Judge(g, bans, now.Add(time.Hour)) != wire.TicketExpired {
		t.Fatal("the ticket does not hold for exactly its hour")
	}
	for _, change := range []func(*wire.Grant){
		func(g *wire.Grant) { g.Role = ring.Member },
		func(g *wire.Grant) { g.Expires++ },
		func(g *wire.Grant) { g.Serial++ },
		func(g *wire.Grant) { *g = must((&Epochs{id: Found(3)}).Issue(g.Role, now.Add(time.Hour))).Grant },
	} {
		changed := g
		if change(&changed); id.Judge(changed, bans, now) != wire.Forged {
			t.Errorf("%+v passes for %+v", changed, g)
		}
	}
}

func TestCredentialHoldsForOneKeyAndRole(t *testing.T) {
	member, key := Found(3), NewKey()
	a := member.Admit(key.Public(), ring.ReadOnly, 7)
	guest, ok := Admitted(key, member.Ring, a)
	if !ok || bytes.Contains(codec.Append(nil, guest), member.secret.seed()) {
		t.Fatal("the guest was refused, or holds the ring's secret")
	}
	promoted, relabelled := a.Credential, a.Credential
	promoted.Role, relabelled.Ticket = ring.Guest, 8
	if Vouches(member.Ring, member.ID(), a.Credential) || Vouches(member.Ring, guest.ID(), promoted) || Vouches(member.Ring, guest.ID(), relabelled) {
		t.Fatal("a changed credential holds")
	}
}

func TestIdentityFileIsPrivateAndChecked(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "identity"), Found(5)
	if err := statefile.Write(path, want); err != nil {
		t.Fatal(err)
	}
	got := new(Identity)
	if found, err := statefile.Read(path, got); !found || err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read back %v, %v", found, err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", info.Mode())
	}
	data, _ := os.ReadFile(path)
	for n := range data {
		if codec.Decode(data[:n], got) == nil && n != len(data)-4 {
			t.Fatalf("%d bytes pass for an identity", n)
		}
	}
	data[len(data)-6] ^= 2
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := statefile.Read(path, got); !errors.Is(err, statefile.ErrDamaged) {
		t.Fatalf("a damaged file: %v", err)
	}
}

func TestBansMergeInAnyOrderAndLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bans")
	x, y := wire.Ban{Subject: guid.ID{Hi: 1}}, TicketBan(wire.BanGuests, 9)
	a, _ := OpenBans(path)
	b, _ := OpenBans(path + "2")
	_, _ = a.Add(x, y)
	_, _ = b.Add(y)
	if a.Digest() == b.Digest() {
		t.Fatal("different sets have one digest")
	}
	if added, err := b.Add(y, x); len(added) != 1 || err != nil {
		t.Fatalf("added %v, %v", added, err)
	}
	a, err := OpenBans(path)
	if err != nil || a.Digest() != b.Digest() || !a.Evicted(x.Subject) {
		t.Fatalf("after reopening: %v, %v", a.List(), err)
	}
	other := guid.ID{Hi: 2}
	if !a.ShutOut(other, wire.Credential{Role: ring.Guest, Ticket: 9}) || a.ShutOut(other, wire.Credential{Ticket: 9}) {
		t.Fatal("a ticket's ban must hit its guests, and not its members")
	}
}
