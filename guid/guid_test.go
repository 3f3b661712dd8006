package guid_test

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kringle/kringle/guid"
)

func number(a guid.ID) *big.Int {
	b := a.Bytes()
	return new(big.Int).SetBytes(b[:])
}

func TestArithmeticAgreesWithBigIntegers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	ring := new(big.Int).Lsh(big.NewInt(1), 128)
	for range 2000 {
		a := guid.Random(r)
		b := a.Add(guid.ID{Hi: r.Uint64() >> r.IntN(80), Lo: r.Uint64() >> r.IntN(64)})
		want := new(big.Int).Sub(number(a), number(b))
		want.Mod(want, ring)
		if back := new(big.Int).Sub(ring, want); back.Cmp(want) < 0 {
			want = back
		}
		if got := number(a.Distance(b)); got.Cmp(want) != 0 {
			t.Fatalf("distance from %v to %v is %v, want %v", a, b, got, want)
		}
		shared := 0
		for shared < guid.Digits && a.String()[shared] == b.String()[shared] {
			shared++
		}
		if got := a.SharedPrefix(b); got != shared {
			t.Fatalf("%v and %v share %d digits, want %d", a, b, got, shared)
		}
		if i := r.IntN(guid.Digits); "0123456789abcdef"[a.Digit(i)] != a.String()[i] {
			t.Fatalf("digit %d of %v is %x", i, a, a.Digit(i))
		}
	}
}

func TestOfIsHalfOfSHA256(t *testing.T) {
	if got := guid.Of([]byte("abc")).String(); got != "ba7816bf8f01cfea414140de5dae2223" {
		t.Fatal(got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(" BA7816BF8F01CFEA414140DE5DAE2223\r\n")
	f.Add("ba78")
	f.Fuzz(func(t *testing.T, s string) {
		if id, err := guid.Parse(s); err == nil && !strings.EqualFold(id.String(), strings.TrimSpace(s)) {
			t.Fatalf("%q parsed as %v", s, id)
		}
	})
}
