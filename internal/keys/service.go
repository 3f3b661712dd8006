package keys

import (
	"bytes"
	"context"
	"io"
	"iter"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Config ties a Service to its peer.
type Config struct {
	// Do may be called from any goroutine, and must not block.
	Do task.DoFunc
	// Led returns the first and last position of each arc that the peer leads.
	Led func(context.Context) [][2]uint64
	// Full reports that the disk is down to the room that the store needs.
	Full func() bool
	// Ring is the ring's ID, which the tokens of watches name.
	Ring guid.ID
	// Dir is the peer's folder.
	Dir    string
	Logger *slog.Logger
}

// Service is the kv.Store of a running peer. It also collects ended uploads.
type Service struct {
	cfg Config
	*shared
	// buffered bounds the bytes of the big values that Submit is assembling.
	buffered *semaphore.Weighted
	ended    chan string
	// settingAside guards the files in setAsideFolder.
	settingAside sync.Mutex

	ctx  context.Context
	stop context.CancelFunc
}

var _ kv.Store = (*Service)(nil)

// NewService returns a Service, which serves until its Run has ended.
func NewService(cfg Config) *Service {
	s := &Service{
		cfg:      cfg,
		shared:   newShared(kv.MaxInline),
		buffered: semaphore.NewWeighted(kv.MaxBuffered),
		ended:    make(chan string, collectQueue),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.ring = cfg.Ring
	s.clearSpool()
	return s
}

// Run removes the chunks of ended uploads until ctx ends, and then fails all that
// is under way.
func (s *Service) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range collectors {
		workers.Go(s.collect)
	}
	workers.Go(s.sweep)
	<-ctx.Done()
	s.stop()
	workers.Wait()
}

// Submit implements kv.Store. Only a big value or a lease takes a goroutine.
func (s *Service) Submit(op kv.Op, done func(kv.Result, error)) {
	if err := Check(op); err != nil {
		done(kv.Result{}, err)
		return
	}
	if len(op.Value) > kv.MaxInline || op.Lease != "" {
		go s.doChunked(op, int64(len(op.Value)), done)
		return
	}
	key, get, stale, inline := op.Key, op.Kind == kv.Get, op.Stale, op.Inline
	s.cfg.Do(wire.Op{Op: op}, func(r wire.Result) {
		result, err := plainResult(&r, failureOf(key, &r))
		if r.Status == wire.NotFound {
			result.AsOf, result.Changed = r.Last, r.Gap
		}
		switch {
		case err != nil || !r.Manifest || !get:
			done(result, err)
		case inline:
			done(kv.Result{}, errOverInline)
		case result.Size > kv.MaxBuffered:
			done(kv.Result{}, errOverBuffered)
		default:
			go s.doChunked(kv.Op{Kind: kv.Get, Key: key, Stale: stale}, result.Size, done)
		}
	})
}

func (s *Service) doChunked(op kv.Op, size int64, done func(kv.Result, error)) {
	if s.buffered.Acquire(s.ctx, size) != nil {
		done(kv.Result{}, interrupted(false, errStopped))
		return
	}
	defer s.buffered.Release(size)
	done(s.task(s.ctx).Do(op))
}

// Do implements kv.Store. It copies values, so that a caller who reuses a buffer
// cannot change what a replica in this process holds.
func (s *Service) Do(ctx context.Context, op kv.Op) (kv.Result, error) {
	if len(op.Value) <= kv.MaxBuffered {
		op.Value = bytes.Clone(op.Value)
	}
	r, err := Await(ctx, s.Submit, op)
	if len(r.Value) <= kv.MaxInline {
		r.Value = bytes.Clone(r.Value)
	}
	return r, err
}

// Write implements kv.Store.
func (s *Service) Write(ctx context.Context, op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	return s.task(ctx).Write(op, r, size)
}

// Open implements kv.Store.
func (s *Service) Open(ctx context.Context, op kv.Op) (*kv.Value, error) {
	return s.task(ctx).Open(op)
}

// List implements kv.Store.
func (s *Service) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) { s.task(ctx).List(prefix)(yield) }
}

// Scan implements kv.Store.
func (s *Service) Scan(ctx context.Context, prefix string, cursor uint64, count int) ([]kv.Entry, uint64, error) {
	return s.task(ctx).Scan(prefix, cursor, count)
}

// Export implements kv.Store.
func (s *Service) Export(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return s.task(ctx).Export(w)
}

// ExportWith is Task's.
func (s *Service) ExportWith(ctx context.Context, w io.Writer, o kv.ExportOptions) (kv.Totals, error) {
	return s.task(ctx).ExportWith(w, o)
}

// Damaged is Task's.
func (s *Service) Damaged(ctx context.Context) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) { s.task(ctx).Damaged()(yield) }
}

// Stranded is Task's.
func (s *Service) Stranded(ctx context.Context, discard bool) (int64, error) {
	return s.task(ctx).Stranded(discard)
}

// Lease implements kv.Store.
func (s *Service) Lease(ctx context.Context, op kv.LeaseOp) (kv.Version, error) {
	return s.task(ctx).Lease(op)
}
