package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// putLogged puts a value as a replica does: through the log, and with a header.
func (b *bench) putLogged(state *State, key string, body []byte) []byte {
	entry := Part{Data: append([]byte("entry:"), body...), Place: new(Place)}
	b.appendParts(Part{Data: []byte("record")}, entry)
	value := append([]byte("header:"), body...)
	if len(body) > SmallSize {
		state.PutLogged(key, []byte("header:"), entry.Data[len("entry:"):], entry)
	} else {
		state.Put(key, value)
	}
	return value
}

func (b *bench) checkpoint(state *State) {
	b.Rotate()
	b.await(state.Commit)
	b.Trim()
	b.append("after the trim")
}

func (b *bench) expect(key string, want []byte) {
	b.t.Helper()
	if v, err := b.Get(key, Whole); err != nil || !bytes.Equal(v.Data, want) {
		b.t.Fatalf("%s has %d bytes, want %d: %v", key, len(v.Data), len(want), err)
	}
}

func (b *bench) largeBytes() (total int64) {
	sizes, err := b.records.blobs.list()
	must(b.t, err)
	for _, size := range sizes {
		total += size
	}
	return total
}

func random(r *rand.Rand, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(r.Uint32()), byte(r.Uint32())}).Read(data)
	return data
}

func TestValueInTheLogIsWrittenOnceAndOutlivesIt(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	state, r := NewState(b), rand.New(rand.NewPCG(1, 1))
	value := b.putLogged(state, "key", random(r, directSize+1))
	if b.await(state.Commit); b.largeBytes() > 0 {
		t.Fatal("the value was written again")
	}
	b.expect("key", value)
	b = b.reopen(Options{})
	b.checkpoint(NewState(b))
	b.expect("key", value)
	b = b.reopen(Options{})
	defer b.Close()
	b.expect("key", value)
	b.set("key", nil)
	eventually(t, "the segment is freed", func() bool { return b.largeBytes() == 0 })
}

func TestFileKeptOpenForQuickReadsIsStillCheckedAndFreed(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	state := NewState(b)
	value := b.putLogged(state, "key", bytes.Repeat([]byte("value"), SmallSize))
	b.checkpoint(state)
	for range 2 {
		if v, err := b.Get("key", Quick); err != nil || !bytes.Equal(v.Data, value) {
			t.Fatalf("read %d bytes: %v", len(v.Data), err)
		}
	}
	file, aside := only(t, b.dir+"/state/large/*"), b.dir+"/aside"
	must(t, os.Rename(file, aside))
	if _, err := b.Get("key", Whole); !errors.Is(err, ErrDamaged) {
		t.Fatalf("a whole read missed the file's loss: %v", err)
	}
	must(t, os.Rename(aside, file))
	b.set("key", nil)
	eventually(t, "the file is removed", func() bool { return b.largeBytes() == 0 })
	if n := b.records.blobs.open.Len(); n > 0 {
		t.Fatalf("%d removed files stay open, and keep their room", n)
	}
}

func TestValueWhoseSegmentHasGoneIsWrittenAgain(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	state := NewState(b)
	value := b.putLogged(state, "key", make([]byte, 2*inlineLimit))
	b.checkpoint(NewState(b))
	b.await(state.Commit)
	b.expect("key", value)
}

func TestDamageInTheLogSparesTheValuesAfterIt(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	state := NewState(b)
	b.append("early")
	value := b.putLogged(state, "key", bytes.Repeat([]byte("value"), SmallSize))
	b.await(state.Commit)
	must(t, b.Close())
	edit(t, only(t, b.dir+"/log/*"), flip("early"))
	b = openBench(t, b.dir, Options{})
	defer b.Close()
	b.append(strings.Repeat("over it", SmallSize))
	b.expect("key", value)
}

func TestLargeValuesAgreeWithAMapWhileTheirRoomIsFreed(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	r, state, want := rand.New(rand.NewPCG(3, 4)), NewState(b), map[string][]byte{}
	moves := 0
	for range 600 {
		key := fmt.Sprint("key", r.IntN(30))
		body := random(r, []int{SmallSize / 2, 2 * SmallSize, 2 * inlineLimit, directSize}[r.IntN(4)]+r.IntN(99))
		switch n := r.IntN(100); {
		case n < 55:
			want[key] = b.putLogged(state, key, body)
		case n < 65:
			want[key] = body
			state.Put(key, body)
		case n < 75:
			want[key] = nil
			state.Delete(key)
		case n < 83:
			b.await(state.Commit)
		case n < 90:
			b.checkpoint(state)
		case n < 98 && b.sweep().moved:
			moves++
		case n == 99:
			b.await(state.Commit)
			b = b.reopen(Options{})
			state = NewState(b)
		}
		if v, err := state.Get(key, Whole); err != nil || !bytes.Equal(v.Data, want[key]) {
			t.Fatalf("%s has %d bytes, want %d: %v", key, len(v.Data), len(want[key]), err)
		}
	}
	defer b.Close()
	b.checkpoint(state)
	live := 0
	for _, value := range want {
		live += len(value)
	}
	eventually(t, "the files are at most half dead", func() bool { return b.largeBytes() <= 2*int64(live) })
	for key, value := range want {
		b.expect(key, value)
	}
	if moves == 0 {
		t.Fatal("no value was moved")
	}
}

func TestMoveOfAValueYieldsToALaterWrite(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	old := make([]byte, 2*inlineLimit)
	b.set("key", old)
	var moves []move
	v := b.records.view(true)
	err := v.pointers(nil, func(key []byte, p pointer) bool {
		moves = append(moves, move{string(key), old, p.address})
		return true
	})
	must(t, err)
	v.Close()
	later := bytes.Repeat([]byte("later"), inlineLimit)
	b.set("key", later)
	if must(t, b.records.rewrite(moves)); len(moves) != 1 {
		t.Fatalf("found %d values", len(moves))
	}
	b.expect("key", later)
}

func TestLargeValuesAreCheckedAndFreed(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	large := func(s string) []byte { return append(make([]byte, inlineLimit), s...) }
	files := func(n int) func() bool {
		return func() bool { list, _ := os.ReadDir(b.dir + "/state/large"); return len(list) == n }
	}
	b.set("key", large("older"))
	b.set("key", large("old"))
	view := b.View()
	b.set("key", large("new"))
	eventually(t, "the value that no view sees is freed", files(2))
	var seen []byte
	must(t, view.Scan("key", "kez", Whole, func(_ string, v Value) bool { seen = v.Data; return true }))
	if view.Close(); !bytes.Equal(seen, large("old")) {
		t.Fatal("the view saw a later write")
	}
	eventually(t, "the view's value is freed", files(1))
	edit(t, only(t, b.dir+"/state/large/*"), flip("new"))
	if _, err := b.Get("key", Whole); !errors.Is(err, ErrDamaged) {
		t.Fatalf("a damaged value read with error %v", err)
	}
	b.set("key", nil)
	eventually(t, "the removed value is freed", files(0))
}

func TestQuickReadGivesOnlyTheHeadOfAValueThatIsNotInMemory(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	defer b.Close()
	state, r := NewState(b), rand.New(rand.NewPCG(5, 6))
	for _, served := range []bool{true, false} {
		part := Part{Data: random(r, directSize-1), Place: new(Place), Served: served}
		b.appendParts(part)
		body := part.Data[:quickSize/2]
		state.PutLogged("key", nil, body, part)
		b.await(state.Commit)
		// Whether the other is in memory is up to the file system.
		v, err := state.Get("key", Quick)
		if err != nil || v.Size != len(body) || !bytes.HasPrefix(body, v.Data) || len(v.Data) < HeadSize || served && len(v.Data) < v.Size {
			t.Fatalf("served %t: a quick read gave %d of %d bytes: %v", served, len(v.Data), v.Size, err)
		}
		b.expect("key", body)
	}
}
