package api

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

func (s *Server) add(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "by", "ttl")
	ttl := q.duration("ttl")
	q.refuseBody(r)
	op, err := conditional(r, q, kv.Add)
	if err != nil {
		return err
	}
	op.Delta, op.TTL = 1, ttl
	if q.Has("by") {
		// The plus of "by=+5" arrives as a space.
		op.Delta, err = strconv.ParseInt(strings.TrimSpace(q.Get("by")), 10, 64)
	}
	if err != nil {
		return rpc.Invalidf("by is a whole number of up to 64 bits, such as 5 or -1, not %q", q.Get("by"))
	}
	result, err := s.storeOf(r).Do(r.Context(), op)
	replyWritten(w, rpc.SumOf(result), result.Version, err)
	return nil
}

func (s *Server) touch(w http.ResponseWriter, r *http.Request) error {
	q := options(r, "ttl")
	var ttl time.Duration
	switch q.Get("ttl") {
	case "":
		q.refuse("give the key's new time to live, as ?ttl=30s, or ?ttl=none to keep it for ever")
	case rpc.NoTTL:
	default:
		ttl = q.duration("ttl")
	}
	q.refuseBody(r)
	op, err := conditional(r, q, kv.Touch)
	if err != nil {
		return err
	}
	op.TTL = ttl
	result, err := s.storeOf(r).Do(r.Context(), op)
	replyWritten(w, rpc.Record{Version: result.Version}, result.Version, err)
	return nil
}

// replyWritten is Reply with the version that the key has now, if that is known.
func replyWritten(w http.ResponseWriter, v any, version kv.Version, err error) {
	if version != 0 {
		w.Header().Set("ETag", rpc.ETag(version))
	}
	Reply(w, v, err)
}
