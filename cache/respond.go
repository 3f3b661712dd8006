package cache

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/rules"
)

// respond writes an answer to a client, and closes it.
func (d *door) respond(w http.ResponseWriter, r *http.Request, req *request, a *answer) {
	defer a.close()
	d.count(a)
	h := w.Header()
	d.setHeaders(h, r, a)
	var sent int64
	var err error
	switch status := a.head.Status; {
	case a.tier != bypassed && status == http.StatusOK && rules.NotModified(r.Header, h):
		w.WriteHeader(http.StatusNotModified)
	case d.rewrites(r, req, a.head):
		sent, err = d.sendRewritten(w, r, a)
	case r.Header["Range"] != nil && status == http.StatusOK && a.kept != nil && a.kept.Length() >= 0:
		sent = sendRange(w, r, a)
	case r.Method == http.MethodHead:
		w.WriteHeader(status)
	case a.whole():
		w.WriteHeader(status)
		sent, err = a.kept.Send(w, nil)
	default:
		w.WriteHeader(status)
		sent, err = relay(&flusher{ResponseWriter: w}, a.body(r.Context()))
	}
	d.countBytes(a, sent)
	if err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		d.log.Debug("a response broke off", "error", err)
		panic(http.ErrAbortHandler) // or a chunked body would end as if it were whole
	}
}

func (c *Cache) count(a *answer) {
	c.counters.requests[a.tier].Add(1)
	if a.stale {
		c.counters.stale.Add(1)
	} else if a.status == http.StatusNotModified && a.tier.isHit() {
		c.counters.revalidated.Add(1)
	}
}

func (c *Cache) countBytes(a *answer, sent int64) {
	if c.counters.served.Add(sent); a.tier.isHit() {
		c.counters.saved.Add(sent)
	}
}

func (d *door) setHeaders(h http.Header, r *http.Request, a *answer) {
	maps.Copy(h, a.head.Header)
	maps.Copy(h, a.cookies)
	add := func(name string, value []string) {
		if before := h[name]; before != nil {
			value = appended(before, value[0])
		}
		h[name] = value
	}
	add("Via", d.via)
	add("Cache-Status", a.cacheStatus())
	if a.forward == "" || a.stale || a.collapsed {
		h["Age"] = []string{strconv.FormatInt(a.head.Age(), 10)}
	}
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // or net/http would guess one
	}
	if a.head.Length < 0 && a.whole() {
		h["Content-Length"] = []string{strconv.FormatInt(a.kept.Length(), 10)}
	}
	if d.upstream != "" {
		d.relink(h, r)
	}
}

// sendRange leaves ranges and If-Range to net/http. Their length is known, so
// a client notices if one breaks off.
func sendRange(w http.ResponseWriter, r *http.Request, a *answer) int64 {
	a.kept.Until(r.Context())
	modified, _ := rules.Date(a.head.Header, "Last-Modified")
	// ServeContent would leave it out for all of an encoded body.
	w.Header().Set("Content-Length", strconv.FormatInt(a.kept.Length(), 10))
	out := &flusher{ResponseWriter: w}
	http.ServeContent(out, r, "", modified, a.kept)
	return out.sent
}

// relay copies a body that may pause. The headers leave before its first byte.
func relay(w *flusher, body io.Reader) (int64, error) {
	w.flush()
	chunk := objects.Chunks.Get().(*[objects.ChunkSize]byte)
	defer objects.Chunks.Put(chunk)
	return io.CopyBuffer(w, struct{ io.Reader }{body}, chunk[:])
}

// flusher sends each write at once.
type flusher struct {
	http.ResponseWriter
	sent int64
}

func (f *flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	f.sent += int64(n)
	f.flush()
	return n, err
}

func (f *flusher) flush() { _ = http.NewResponseController(f.ResponseWriter).Flush() } // the next write fails too
