package dht

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/lock"
	"github.com/kringle/kringle/internal/tally"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/store"
)

func (n *Node) startKeys(cfg *core.Config) {
	service := keys.NewService(keys.Config{Do: n.do, Led: n.led, Full: n.diskFull, Ring: n.Ring(), Dir: n.Dir(), Logger: n.log})
	n.keys, n.Basics = tally.New(service), kv.NewBasics(n)
	n.keyService = service
	cfg.Arcs.UploadEnded = service.UploadEnded
	cfg.Arcs.SettleLeases = service.SettleLeases
	cfg.Arcs.Unfinished = service.Unfinished
	cfg.Arcs.SetAside = service.SetAside
	n.background(service.Run)
	n.HandleAsk(reviveTopic, ring.Member, n.answerRevival)
}

func (n *Node) diskFull() bool {
	free, err := store.FreeBytes(n.Dir())
	return err == nil && free < store.DefaultReserve
}

// led returns the first and last position of each arc that this peer leads.
func (n *Node) led(ctx context.Context) [][2]uint64 {
	// It fails only once the peer stops, and then leads nothing.
	arcs, _ := look(ctx, n, func() (arcs [][2]uint64) {
		for _, c := range n.core.Arcs.Copies() {
			if c.Leading {
				arcs = append(arcs, [2]uint64{c.Descriptor.Arc.First(), c.Descriptor.Arc.Last()})
			}
		}
		return arcs
	})
	return arcs
}

// Do runs one operation on one key, and waits for its outcome. It copies values,
// so the caller may reuse its buffers.
func (n *Node) Do(ctx context.Context, op kv.Op) (kv.Result, error) { return n.keys.Do(ctx, op) }

// Submit is Do without the wait or the copies. It calls done exactly once, mostly
// on the peer's event loop, so done must not block.
func (n *Node) Submit(op kv.Op, done func(kv.Result, error)) { n.keys.Submit(op, done) }

// Write stores size bytes of r, or all with kv.UnknownSize, as the value of op.Key.
// It stores all or nothing.
func (n *Node) Write(ctx context.Context, op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	return n.keys.Write(ctx, op, r, size)
}

// Open streams the value of op.Key, for as long as ctx lasts. Close the value.
func (n *Node) Open(ctx context.Context, op kv.Op) (*kv.Value, error) { return n.keys.Open(ctx, op) }

// List yields each key that starts with prefix, sorted by name, or fails. While a peer of
// the first release leads an arc, they come in no useful order.
func (n *Node) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) {
		begun := false
		for item, err := range n.Range(ctx, kv.Range{Prefix: prefix}) {
			if !begun && errors.Is(err, kv.ErrTooNew) {
				n.keys.List(ctx, prefix)(yield)
				return
			}
			begun = true
			if !yield(item.Entry, err) {
				return
			}
		}
	}
}

// Scan returns some of those keys, in no useful order, and the cursor of the next page.
// The first cursor and the last are 0.
func (n *Node) Scan(ctx context.Context, prefix string, cursor uint64, count int) (page []kv.Entry, next uint64, err error) {
	return n.keys.Scan(ctx, prefix, cursor, count)
}

// Watch yields kv.Watching, and then each change to key or, with prefix, to the
// keys that start with it.
func (n *Node) Watch(ctx context.Context, key string, prefix bool) iter.Seq2[kv.Event, error] {
	return n.keys.Watch(ctx, key, prefix)
}

// Export writes all keys to w as an export file.
func (n *Node) Export(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return n.keys.Export(ctx, w)
}

// Import stores the keys of an export file, once all of it has proved sound.
func (n *Node) Import(ctx context.Context, r io.Reader, o kv.ImportOptions) (kv.Totals, error) {
	if !n.Role().Includes(ring.Guest) {
		return kv.Totals{}, n.notAllowed()
	}
	return n.keys.Import(ctx, r, o)
}

// Lease is one step of holding a lock. Most programs want Lock.
func (n *Node) Lease(ctx context.Context, op kv.LeaseOp) (kv.Version, error) {
	return n.keys.Lease(ctx, op)
}

// Lock takes the named lock, waiting through other holders and outages while ctx
// lasts. Its lease is renewed until Unlock.
func (n *Node) Lock(ctx context.Context, name string, o kv.LockOptions) (kv.Lock, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-n.Done():
			stop()
		case <-waiting.Done():
		}
	}()
	return lock.Take(waiting, n.Lease, name, o)
}

// Operations counts and times the operations that were asked of this peer.
func (n *Node) Operations() ring.Operations { return n.keys.Operations() }
