package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/store"
)

// The real peer that the tests and examples share.
var peerDir, peerEndpoint, peerToken string

// accepted counts the connections to that peer.
var accepted atomic.Int64

type counting struct{ net.Listener }

func (l counting) Accept() (net.Conn, error) {
	defer accepted.Add(1)
	return l.Listener.Accept()
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func TestMain(m *testing.M) {
	ctx := context.Background()
	peerDir = must(os.MkdirTemp("", "kringle-client"))
	defer os.RemoveAll(peerDir)
	node := must(dht.Start(ctx, dht.Config{Dir: peerDir, Listen: []string{"127.0.0.1:0"}}))
	defer node.Abort()
	check(node.WaitReady(ctx))
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	peerEndpoint, peerToken = ln.Addr().String(), must(api.EnsureToken(peerDir))
	check(store.WriteFile(filepath.Join(peerDir, access.URLFile), []byte(access.LocalURL(ln.Addr()))))
	server := must(api.New(api.Config{Store: node, Ring: node, Token: peerToken}))
	go func() { _ = server.Serve(counting{ln}) }()
	m.Run()
}

// open returns a client, and a prefix that no other run of the test has used.
func open(t *testing.T) (*client.Client, string) {
	c := must(client.New(peerEndpoint, peerToken))
	t.Cleanup(func() { c.Close() })
	return c, fmt.Sprintf("%s/%x/", t.Name(), rand.Uint64())
}

func TestAnyBytesAreAKeyOnBothPaths(t *testing.T) {
	c, _ := open(t)
	keys := []string{".", "..", "/", "//", "a/../b", "a//b", "a/", "b", "%", "%2F", "%2e", "?a=b#c", "a b+c", "\x00", "\xff\r\n", "ü", strings.Repeat("\xfe", kv.MaxKey)}
	for _, key := range keys {
		must(c.Write(t.Context(), kv.Op{Key: key}, strings.NewReader(key), kv.UnknownSize))
	}
	var listed []string
	for e, err := range c.List(t.Context(), "") {
		listed = append(listed, must(e, err).Key)
	}
	for _, key := range keys {
		v := must(c.Open(t.Context(), kv.Op{Key: key}))
		streamed, framed := must(io.ReadAll(v)), must(c.Get(t.Context(), key))
		if v.Close(); string(streamed) != key || string(framed) != key || !slices.Contains(listed, key) {
			t.Errorf("%.20q: streamed %.20q, framed %.20q, listed %t", key, streamed, framed, slices.Contains(listed, key))
		}
	}
	if _, err := c.Get(t.Context(), ""); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("an empty key: %v", err)
	}
}

func TestSizesAndConditionsAroundEachLimit(t *testing.T) {
	c, prefix := open(t)
	for _, size := range []int{0, rpc.MaxFramed, rpc.MaxFramed + 1} {
		op := kv.Op{Kind: kv.Put, Key: fmt.Sprint(prefix, size), Value: make([]byte, size), If: kv.IfPresent, TTL: time.Hour}
		must(rand.NewChaCha8([32]byte{1}).Read(op.Value))
		if r, err := c.Do(t.Context(), op); !errors.Is(err, kv.ErrCondition) || r.Version != 0 {
			t.Errorf("%d bytes, if present: %v, %v", size, r.Version, err)
		}
		op.If = kv.IfAbsent
		first := must(c.Do(t.Context(), op))
		if r, err := c.Do(t.Context(), op); !errors.Is(err, kv.ErrCondition) || r.Version != first.Version {
			t.Errorf("%d bytes, if absent: %v, %v", size, r.Version, err)
		}
		op.If, op.Version, op.TTL, op.KeepTTL = kv.IfVersion, first.Version, 0, true
		second := must(c.Do(t.Context(), op))
		got := must(c.Do(t.Context(), kv.Op{Key: op.Key}))
		if !bytes.Equal(got.Value, op.Value) || got.Version != second.Version || got.Size != int64(size) || got.TTL <= 0 {
			t.Errorf("%d bytes: got %d, version %d, TTL %v", size, len(got.Value), got.Version, got.TTL)
		}
	}
}

func TestASeekNeverMixesTwoVersions(t *testing.T) {
	c, key := open(t)
	must(c.Put(t.Context(), key, []byte("first")))
	v := must(c.Open(t.Context(), kv.Op{Key: key}))
	defer v.Close()
	must(c.Put(t.Context(), key, []byte("second")))
	must(v.Seek(2, io.SeekStart))
	if got, err := io.ReadAll(v); !errors.Is(err, kv.ErrCondition) {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestScanExportAndImport(t *testing.T) {
	c, prefix := open(t)
	for i := range 20 {
		must(c.Put(t.Context(), fmt.Sprint(prefix, i), []byte("old")))
	}
	found := 0
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, next, err := c.Scan(t.Context(), prefix, cursor, 3)
		found, cursor = found+len(page), must(next, err)
	}
	var file bytes.Buffer
	exported := must(c.Export(t.Context(), &file))
	check(c.Remove(t.Context(), prefix+"0"))
	if _, err := c.Import(t.Context(), bytes.NewReader(file.Bytes()[:file.Len()-1]), kv.ImportOptions{}); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("a cut file: %v", err)
	}
	imported := must(c.Import(t.Context(), &file, kv.ImportOptions{}))
	if found != 20 || imported.Keys != 1 || imported.Skipped != exported.Keys-1 {
		t.Errorf("scanned %d, exported %+v, imported %+v", found, exported, imported)
	}
}
