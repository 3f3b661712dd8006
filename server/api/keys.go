package api

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// handler is a route that leaves the answer to a failure to its caller.
type handler func(w http.ResponseWriter, r *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := h(w, r); err != nil {
		fail(w, err)
	}
}

func (s *Server) keyRoutes() {
	s.handleForApps("GET /v1/keys/{key...}", handler(s.get))
	s.handleForApps("PUT /v1/keys/{key...}", handler(s.put))
	s.handleForApps("DELETE /v1/keys/{key...}", handler(s.remove))
	s.handleForApps("POST /v1/add/{key...}", handler(s.add))
	s.handleForApps("POST /v1/touch/{key...}", handler(s.touch))
	s.handleForApps("GET /v1/keys", handler(s.list))
	s.handleForApps("DELETE /v1/keys", handler(s.removePrefix))
	s.handleForApps("GET /v1/scan", handler(s.scan))
	s.handleForApps("GET /v1/watch/{key...}", handler(s.watch))
	s.lockRoutes()
	s.handleForApps("POST "+rpc.TxnPath, handler(s.txn))
	s.Handle("GET /v1/export", handler(s.export))
	s.Handle("POST /v1/import", handler(s.importKeys))
	s.handleForApps("GET "+rpc.CallsPath, handler(s.calls))
}

// named are the paths that end in a key, which is any bytes.
var named = []string{"/v1/keys/", "/v1/add/", "/v1/touch/", "/v1/watch/", rpc.LocksPath + "/", rpc.LeasesPath + "/", "/v1/locate/", rpc.ChannelsPath}

// shieldName escapes the slashes and dots in a key, or ServeMux would redirect
// "a//b" and "a/../b" to other keys.
func shieldName(r *http.Request) *http.Request {
	for _, prefix := range named {
		if name, ok := strings.CutPrefix(r.URL.Path, prefix); ok {
			shielded, u := *r, *r.URL
			u.RawPath = prefix + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
			shielded.URL = &u
			return &shielded
		}
	}
	return r
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "stale")
	op := kv.Op{Key: r.PathValue("key"), Stale: q.flag("stale")}
	if q.err != nil {
		return q.err
	}
	v, hold, err := s.open(r, op)
	if err != nil {
		return err
	}
	defer hold.Release()
	defer v.Close()
	w.Header().Set("ETag", rpc.ETag(v.Version))
	w.Header().Set("Content-Type", "application/octet-stream")
	if v.TTL > 0 {
		w.Header().Set(rpc.TTLHeader, v.TTL.String())
	}
	if v.ExpireAt > 0 {
		w.Header().Set(rpc.ExpireAtHeader, strconv.FormatInt(v.ExpireAt, 10))
	}
	if v.Leased {
		w.Header().Set(rpc.LeasedHeader, "true")
	}
	http.ServeContent(bulkWriter{w}, r, "", time.Time{}, v)
	return nil
}

func (s *Server) put(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "ttl", "expire_at", "lease")
	expireAt := int64(q.number("expire_at", 63))
	// A variable that is not set must not make a key last for ever.
	if q.Has("lease") && q.Get("lease") == "" || q.Has("expire_at") && expireAt == 0 {
		q.refuse("lease needs a name, and expire_at a time in Unix milliseconds")
	}
	op, err := conditional(r, q, kv.Put)
	op.ExpireAt, op.Lease = expireAt, q.Get("lease")
	switch {
	case err != nil:
		return err
	case r.Header.Get("Content-Range") != "":
		return rpc.Invalidf("a value is put whole, without Content-Range")
	case r.ContentLength > kv.MaxValue:
		return fmt.Errorf("%w: a value has at most 16 GiB", kv.ErrTooLarge)
	case q.Get("ttl") == "keep":
		op.KeepTTL = true
	case q.Has("ttl"):
		if op.TTL, err = rpc.ParseDuration(q.Get("ttl")); err != nil {
			return rpc.Invalidf("ttl: %w", err)
		}
	}
	body, size := io.Reader(s.upload(w, r)), r.ContentLength
	if size < 0 {
		// Most values of unknown size are small, and need not wait for memory.
		head, err := io.ReadAll(io.LimitReader(body, budget.FreeValue+1))
		if err != nil {
			return err
		}
		if body = io.MultiReader(bytes.NewReader(head), body); len(head) <= budget.FreeValue {
			size = int64(len(head))
		}
	}
	hold, err := s.reserve(r.Context(), inMemory(size))
	if err != nil {
		return err
	}
	defer hold.Release()
	result, err := s.storeOf(r).Write(r.Context(), op, body, size)
	replyWritten(w, rpc.Record{Version: result.Version}, result.Version, err)
	return nil
}

func (s *Server) remove(w http.ResponseWriter, r *http.Request) error {
	op, err := conditional(r, options(r), kv.Remove)
	if err != nil {
		return err
	}
	result, err := s.storeOf(r).Do(r.Context(), op)
	if err != nil && result.Version != 0 {
		w.Header().Set("ETag", rpc.ETag(result.Version))
	}
	Reply(w, map[string]bool{"existed": result.Existed}, err)
	return nil
}

// conditional returns a write with the request's condition. One that it cannot
// keep is refused, never dropped.
func conditional(r *http.Request, q *query, kind kv.Kind) (kv.Op, error) {
	op := kv.Op{Kind: kind, Key: r.PathValue("key")}
	match, none := r.Header.Values("If-Match"), r.Header.Values("If-None-Match")
	switch {
	case q.err != nil || len(match)+len(none) == 0:
	case len(match)+len(none) > 1 || len(match) == 1 && strings.Contains(match[0], ","):
		return op, rpc.Invalidf("a write takes one condition, with one version")
	case slices.Equal(none, []string{"*"}):
		op.If = kv.IfAbsent
	case len(none) == 1:
		return op, rpc.Invalidf("on a write, If-None-Match takes only *")
	case match[0] == "*":
		op.If = kv.IfPresent
	default:
		version, ok := rpc.ParseVersion(match[0])
		if !ok {
			return op, fmt.Errorf("%w: %q is not the ETag of any key", kv.ErrCondition, match[0])
		}
		op.If, op.Version = kv.IfVersion, version
	}
	return op, q.err
}
