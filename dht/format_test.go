package dht_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of a new data format; an existing one never changes")

// The first values are in Badger, and the last only in the log.
var fixtureValues = []kv.Op{
	{Key: "small", Value: []byte("value")},
	{Key: "empty"},
	{Key: "\x00any\xffbytes", Value: []byte{0, 0xff}},
	{Key: "in a file", Value: bytes.Repeat([]byte("file"), 20<<10)},
	{Key: "in chunks", Value: bytes.Repeat([]byte("chunk"), 300<<10)},
	{Key: "expiring", Value: []byte("later"), TTL: kv.MaxTTL},
	{Key: "in the log", Value: []byte("only")},
}

func fixturePath(format int) string { return fmt.Sprintf("testdata/format-%d.zip", format) }

func TestFolderOfEveryFormatOpensWhole(t *testing.T) {
	if *writeFixture {
		makeFixture(t)
	}
	for format := 1; format <= store.Format; format++ {
		archive, dir := sure(zip.OpenReader(fixturePath(format))), t.TempDir()
		noError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
		n := startReady(t, dht.Config{Dir: dir, Listen: loopback})
		for _, want := range fixtureValues {
			got, err := n.Do(bounded(t), kv.Op{Key: want.Key})
			if err != nil || !bytes.Equal(got.Value, want.Value) || (got.TTL > 0) != (want.TTL > 0) {
				t.Errorf("format %d: %q has %d bytes and TTL %v: %v", format, want.Key, len(got.Value), got.TTL, err)
			}
		}
		if _, err := n.Get(bounded(t), "removed"); !errors.Is(err, kv.ErrNotFound) {
			t.Errorf("format %d: the removed key reads with error %v", format, err)
		}
		sure(n.Invite(bounded(t), dht.Invitation{}))
		expectFixtureSorted(t, n)
		waitUntil(t, "all keys are in the index of names", func() bool { return indexedNames(t, dir) == len(fixtureValues) })
		expectFixtureSorted(t, n)
	}
}

func expectFixtureSorted(t *testing.T, n *dht.Node) {
	var got, want []string
	for _, op := range fixtureValues {
		want = append(want, op.Key)
	}
	slices.Sort(want)
	for item, err := range n.Range(bounded(t), kv.Range{}) {
		noError(t, err)
		got = append(got, item.Key)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the keys are listed as %q", got)
	}
}

// indexedNames counts the index's entries in a copy of a running peer's folder.
func indexedNames(t *testing.T, dir string) (n int) {
	copied := t.TempDir()
	defer os.RemoveAll(copied)
	for _, part := range []string{"log", "state"} {
		if os.CopyFS(filepath.Join(copied, part), os.DirFS(filepath.Join(dir, part))) != nil {
			return 0 // A file has gone meanwhile.
		}
	}
	noError(t, os.WriteFile(filepath.Join(copied, "format"), sure(os.ReadFile(filepath.Join(dir, "format"))), 0o600))
	folder := sure(store.Open(copied, store.Options{Post: func(func()) {}}))
	defer folder.Close()
	view := folder.View()
	defer view.Close()
	noError(t, view.Scan("n", "o", store.KeyOnly, func(string, store.Value) bool {
		n++
		return true
	}))
	return n
}

// makeFixture saves the folder of a ring of one, as a crash leaves it.
func makeFixture(t *testing.T) {
	cfg := dht.Config{Dir: t.TempDir(), Listen: loopback}
	n := startReady(t, cfg)
	sure(n.Put(bounded(t), "removed", []byte("soon")))
	for i, op := range fixtureValues {
		if i == len(fixtureValues)-1 {
			noError(t, n.Close())
			n = startReady(t, cfg)
			sure(n.Do(bounded(t), kv.Op{Kind: kv.Remove, Key: "removed"}))
		}
		op.Kind = kv.Put
		sure(n.Do(bounded(t), op))
	}
	n.Abort()
	noError(t, os.MkdirAll(filepath.Dir(fixturePath(store.Format)), 0o755))
	f := sure(os.OpenFile(fixturePath(store.Format), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
	w := zip.NewWriter(f)
	noError(t, errors.Join(w.AddFS(os.DirFS(cfg.Dir)), w.Close(), f.Close()))
}
