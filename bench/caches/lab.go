package caches

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/cache/cachetest"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

// MaxObject is the size of the largest object that the origin serves.
const MaxObject = 10 << 20

// lab is a folder and an origin on loopback, with all that was started on them.
type lab struct {
	dir     string
	origin  *url.URL
	fetches atomic.Int64
	undo    []func()
}

func inLab(experiment func(*lab) error) error {
	dir, err := os.MkdirTemp("", "kringle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := &lab{dir: dir}
	defer func() {
		for _, undo := range slices.Backward(l.undo) {
			undo()
		}
	}()
	l.origin, err = cache.ParseUpstream(l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.fetches.Add(1)
		bare(w, r)
	})))
	if err != nil {
		return err
	}
	return experiment(l)
}

// serve returns the URL of a new server.
func (l *lab) serve(h http.Handler) string {
	server := httptest.NewServer(h)
	l.undo = append(l.undo, server.Close)
	return server.URL
}

func objectPath(size int64, name int) string { return fmt.Sprintf("/%d/%d", name, size) }

var (
	content = sync.OnceValue(func() []byte { return slices.Repeat([]byte("kringle\n"), MaxObject/8) })

	octets, aDay, tag = []string{"application/octet-stream"}, []string{"public, max-age=86400"}, []string{`"1"`}
)

// bare is the origin, and the least that net/http can do for the same response.
func bare(w http.ResponseWriter, r *http.Request) {
	length := path.Base(r.URL.Path)
	size, err := strconv.Atoi(length)
	if err != nil || size < 0 || size > MaxObject {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h["Content-Type"], h["Cache-Control"], h["Etag"], h["Content-Length"] = octets, aDay, tag, []string{length}
	_, _ = w.Write(content()[:size])
}

// loners returns peers that are each a ring of their own.
func loners(n int) (peers []cache.Ring) {
	for range n {
		peers = append(peers, new(cachetest.Ring).Join(guid.ID{Lo: 1}, ring.Member))
	}
	return peers
}

// ring starts real peers in this process, and returns the members first.
func (l *lab) ring(ctx context.Context, members, guests int) (peers []cache.Ring, err error) {
	local, err := testnet.StartLocal(ctx, l.dir, members, dht.Config{})
	if err != nil {
		return nil, err
	}
	l.undo = append(l.undo, local.Close)
	for range guests {
		if _, err := local.Add(ctx, dht.Guest); err != nil {
			return nil, err
		}
	}
	for _, node := range local.Nodes() {
		peers = append(peers, node)
	}
	return peers, local.Settle(ctx)
}

// open gives a peer a cache of that size.
func (l *lab) open(peer cache.Ring, size int64) (*cache.Cache, error) {
	dir, err := os.MkdirTemp(l.dir, "cache")
	if err != nil {
		return nil, err
	}
	// No peer fails here, so a busy one must not be taken for frozen.
	c, err := cache.Open(peer, cache.Config{Dir: dir, Size: size, Patience: time.Minute})
	if err == nil {
		l.undo = append(l.undo, c.Close)
	}
	return c, err
}

// mirror serves the origin from a peer's cache as "peer up" does, and returns the URL.
func (l *lab) mirror(peer cache.Ring, size int64) (string, error) {
	c, err := l.open(peer, size)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	c.ServeMirror(listener, l.origin)
	return "http://" + listener.Addr().String(), nil
}
