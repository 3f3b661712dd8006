package api

import (
	"context"
	"io"
	"iter"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// convert returns the items in another form.
func convert[A, B any](items iter.Seq2[A, error], form func(A) B) iter.Seq2[B, error] {
	return func(yield func(B, error) bool) {
		items(func(item A, err error) bool { return yield(form(item), err) })
	}
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix")
	if q.err == nil {
		stream(newLines(w), convert(s.storeOf(r).List(r.Context(), q.Get("prefix")), rpc.RecordOf), false)
	}
	return q.err
}

func (s *Server) scan(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix", "cursor", "count")
	cursor, count := q.number("cursor", 64), q.number("count", 31)
	if q.err != nil {
		return q.err
	}
	entries, next, err := s.storeOf(r).Scan(r.Context(), q.Get("prefix"), cursor, int(count))
	page := rpc.Page{Keys: make([]rpc.Record, len(entries)), Next: next}
	for i, e := range entries {
		page.Keys[i] = rpc.RecordOf(e)
	}
	Reply(w, page, err)
	return nil
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix")
	prefix := q.flag("prefix")
	if q.err != nil {
		return q.err
	}
	return follow(s, w, r, func(ctx context.Context, _ *lines) iter.Seq2[rpc.Change, error] {
		return convert(s.storeOf(r).Watch(ctx, r.PathValue("key"), prefix), rpc.ChangeOf)
	})
}

// follow streams items until the client goes or the server stops.
func follow[T any](s *Server, w http.ResponseWriter, r *http.Request, items func(context.Context, *lines) iter.Seq2[T, error]) error {
	if !s.watches.TryAcquire(1) {
		return busy("watches")
	}
	defer s.watches.Release(1)
	ctx, cancel := s.untilStop(r)
	defer cancel()
	l := newLines(w)
	stream(l, func(yield func(T, error) bool) {
		var none T
		for item, err := range items(ctx, l) {
			if err != nil && ctx.Err() != nil {
				break
			}
			if !yield(item, err) {
				return
			}
		}
		yield(none, errStopping)
	}, true)
	return nil
}

// download is an answer that knows whether it has begun.
type download struct {
	http.ResponseWriter
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	d.begun = true
	return d.ResponseWriter.Write(p)
}

func (s *Server) export(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "skip_damaged", "key_by_key")
	o := kv.ExportOptions{SkipDamaged: q.flag("skip_damaged"), KeyByKey: q.flag("key_by_key")}
	export := s.storeOf(r).Export
	if o != (kv.ExportOptions{}) && s.ring != nil {
		export = func(ctx context.Context, w io.Writer) (kv.Totals, error) { return s.ring.ExportWith(ctx, w, o) }
	}
	if q.err != nil {
		return q.err
	}
	release, err := s.reserve(r.Context(), kv.MaxValue)
	if err != nil {
		return err
	}
	defer release()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", rpc.OutcomeTrailer)
	out := &download{ResponseWriter: w}
	totals, err := export(r.Context(), out)
	switch {
	case err != nil && !out.begun:
		return err
	case err != nil && r.Header.Get("TE") != "trailers":
		// A client that reads no trailers must still see a failure.
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(rpc.OutcomeTrailer, rpc.FormatOutcome(totals, err))
	return nil
}

// importKeys answers with the totals so far, now and then. The last are final.
func (s *Server) importKeys(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "overwrite")
	o := kv.ImportOptions{Overwrite: q.flag("overwrite")}
	if q.err != nil {
		return q.err
	}
	release, err := s.reserve(r.Context(), kv.MaxValue)
	if err != nil {
		return err
	}
	defer release()
	// Nothing may be sent before the whole file is read, so no signs of life.
	l := newLines(w)
	l.close()
	o.Progress = func(t kv.Totals) { l.write(t, true) }
	totals, err := s.storeOf(r).Import(r.Context(), s.upload(w, r), o)
	if err != nil {
		l.fail(err)
	} else {
		l.write(totals, false)
	}
	return nil
}
