package api

import (
	"cmp"
	"context"
	"io"
	"iter"
	"net/http"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix", "from", "after", "before", "limit", "values")
	selected := kv.Range{
		Prefix: q.Get("prefix"), From: q.Get("from"), After: q.Get("after"), Before: q.Get("before"),
		Limit: int(q.number("limit", 31)), Values: q.flag("values"),
	}
	if q.err != nil {
		return q.err
	}
	if selected == (kv.Range{Prefix: selected.Prefix}) {
		// Unlike Range, this works while the ring is being upgraded.
		stream(newLines(w).accepted(r), feed.Convert(s.storeOf(r).List(r.Context(), selected.Prefix), rpc.RecordOf), false)
		return nil
	}
	l, form := newLines(w).accepted(r), func(i kv.Item) rpc.Record { return rpc.RecordOf(i.Entry) }
	if selected.Values && l.form == rpc.PackedType {
		form = rpc.PackedRecordWithValue
	} else if selected.Values {
		form = rpc.RecordWithValue
	}
	stream(l, feed.Convert(s.storeOf(r).Range(r.Context(), selected), form), false)
	return nil
}

// removePrefix answers as a stream of one line, because many keys take long.
func (s *Server) removePrefix(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "prefix", "all", "atomic", "below")
	o := kv.RemoveOptions{All: q.flag("all"), Atomic: q.flag("atomic"), Below: q.flag("below")}
	switch {
	case r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "":
		q.refuse("the removal of a prefix takes no condition; use a transaction")
	case q.Get("prefix") == "" && !o.All:
		q.refuse("give ?prefix=P, or ?all=true to remove every key")
	}
	if q.err == nil {
		stream(newLines(w), func(yield func(kv.Removal, error) bool) {
			yield(s.storeOf(r).RemovePrefix(r.Context(), q.Get("prefix"), o))
		}, false)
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
	q := options(r, "prefix", "since", "initial", "progress")
	// An EventSource that connects again repeats its URL, and adds the last token.
	since := cmp.Or(r.Header.Get("Last-Event-Id"), q.Get("since"))
	o := kv.WatchOptions{Prefix: q.flag("prefix"), Since: since, Initial: q.flag("initial"), Progress: q.flag("progress")}
	o.Progress = o.Progress || r.Header.Get(rpc.ExtendedHeader) != ""
	if q.err != nil {
		return q.err
	}
	return follow(s, w, r, func(ctx context.Context, _ *lines) iter.Seq2[rpc.Change, error] {
		return feed.Convert(s.storeOf(r).WatchWith(ctx, r.PathValue("key"), o), rpc.ChangeOf)
	})
}

// follow streams items until the client goes or the server stops.
func follow[T any](s *Server, w http.ResponseWriter, r *http.Request, items func(context.Context, *lines) iter.Seq2[T, error]) error {
	if !s.watches.TryAcquire(1) {
		return busy("watches")
	}
	defer s.watches.Release(1)
	if r.ProtoMajor == 1 {
		if !s.lasting.TryAcquire(1) {
			return errNoFiles
		}
		defer s.lasting.Release(1)
		s.conns.streams.Add(1)
		defer s.conns.streams.Add(-1)
	}
	ctx, cancel := s.untilStop(r)
	defer cancel()
	l := newLines(w).accepted(r)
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
	hold, err := s.reserve(r.Context(), fileMemory)
	if err != nil {
		return err
	}
	defer hold.Release()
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
	hold, err := s.reserve(r.Context(), fileMemory)
	if err != nil {
		return err
	}
	defer hold.Release()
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
