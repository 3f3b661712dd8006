package keys

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// drawCursor splits the ring by chance.
func drawCursor(rng *rand.Rand, splits int) cursor {
	c := cursor{{version: 1}}
	for range splits {
		if i := rng.IntN(len(c)); c[i].arc.Bits < wire.MaxBits {
			c = slices.Replace(c, i, i+1, c[i].cut(c[i].arc.Bits+1)...)
		}
	}
	for i := range c {
		c[i].version = 1 + kv.Version(rng.Uint64()>>(1+rng.IntN(63)))
	}
	return c
}

func TestTokensSurvivePasting(t *testing.T) {
	rng, plain := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`^w[\w-]+$`)
	s := sealOf(guid.ID{Hi: 1}, wire.Users, wire.Pattern{Key: "a/", Prefix: true})
	for splits := range 200 {
		c := drawCursor(rng, splits)
		token := s.token(c.encode())
		for _, pasted := range []string{token, " " + token + "\r\n", `"` + token + `"`, token[:9] + "\n  " + token[9:]} {
			if got, err := s.open(pasted, wire.Arc{}); err != nil || !slices.Equal(got, c) || !plain.MatchString(token) {
				t.Fatalf("%q gave %v, %v; want %v", pasted, got, err, c)
			}
		}
	}
}

func TestWrongTokensAreRefusedWithTheCause(t *testing.T) {
	ring, p := guid.ID{Hi: 1}, wire.Pattern{Key: "a/", Prefix: true}
	s, at := sealOf(ring, wire.Users, p), drawCursor(rand.New(rand.NewPCG(1, 2)), 15).encode()
	token := s.token(at)
	causes := map[string]string{strings.ToLower(token): "changed", "42": "not a watch's token"}
	for other, cause := range map[seal]string{
		sealOf(guid.ID{Hi: 2}, wire.Users, p):                          "another ring",
		sealOf(ring, wire.Locks, p):                                    "another key",
		sealOf(ring, wire.Users, wire.Pattern{Key: "a/"}):              "another key",
		sealOf(ring, wire.Users, wire.Pattern{Key: "a", Prefix: true}): "another key",
	} {
		causes[other.token(at)] = cause
	}
	for i := range token {
		causes[token[:i]], causes[token[:i]+token[i+1:]] = "cut short", "cut short"
	}
	for wrong, cause := range causes {
		_, err := s.open(wrong, wire.Arc{})
		wantError(t, err, kv.ErrInvalid, cause)
	}
}

func FuzzCursor(f *testing.F) {
	for splits := range 5 {
		data, _ := tokenText.DecodeString(drawCursor(rand.New(rand.NewPCG(1, 2)), 3*splits).encode().text)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, ok := decodeCursor(data, wire.Arc{})
		if !ok || c == nil {
			return
		}
		var next uint64
		for _, m := range c.along(drawCursor(rand.New(rand.NewPCG(1, 2)), 20)) {
			if m.arc.First() != next || m.version != c.at(next).version {
				t.Fatalf("%v has a hole or an overlap at %v", c, m.arc)
			}
			next = m.arc.Last() + 1
		}
		if next != 0 {
			t.Fatalf("%v ends early", c)
		}
	})
}
