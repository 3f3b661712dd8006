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
func (d *door) respond(x *exchange, req *request, a *answer) {
	defer a.close()
	x.site.counters.count(a)
	d.setHeaders(x, req, a)
	status, sent, err := d.sendBody(x, req, a)
	x.site.counters.countBytes(a, sent)
	if err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		d.requests.add(x.entry(status, "error", sent, "the response broke off: "+err.Error()))
		panic(http.ErrAbortHandler) // or a chunked body would end as if it were whole
	}
	d.requests.add(x.entry(status, a.outcome(), sent, why(req, a)))
}

func (d *door) sendBody(x *exchange, req *request, a *answer) (status int, sent int64, err error) {
	w, r := x.w, x.r
	status = a.head.Status
	switch links, rewrites := linksIn(x, req, a.head); {
	case a.tier != bypassed && status == http.StatusOK && rules.NotModified(r.Header, w.Header()):
		status = http.StatusNotModified
		w.WriteHeader(status)
	case rewrites:
		sent, err = d.sendRewritten(x, req, a, links)
	case r.Method == http.MethodHead:
		w.WriteHeader(status)
	case r.Header["Range"] != nil && status == http.StatusOK && a.kept != nil && a.kept.Length() >= 0:
		status, sent = sendRange(w, r, a)
	case a.whole():
		w.WriteHeader(status)
		sent, err = sendWhole(w, r, a.kept)
	default:
		w.WriteHeader(status)
		sent, err = relay(&flusher{ResponseWriter: w}, r, a)
	}
	return status, sent, err
}

func (d *door) setHeaders(x *exchange, req *request, a *answer) {
	h := x.w.Header()
	maps.Copy(h, a.head.Header)
	maps.Copy(h, a.cookies)
	bounds := a.head.Redirects
	if limit := req.maxAge(); limit > 0 {
		bounds.Bound(limit + max(a.head.Checked.Sub(a.head.Born), 0))
	}
	bounds.Restate(h, &a.head.Policy)
	if req.site.restricted() {
		h["Cache-Control"] = appended(h["Cache-Control"], "private")
	}
	maps.Copy(h, a.overrides)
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
	relink(h, x, req)
}

// sendRange leaves ranges and If-Range to net/http. Their length is known, so
// a client notices if one breaks off.
func sendRange(w http.ResponseWriter, r *http.Request, a *answer) (status int, sent int64) {
	a.kept.Until(r.Context())
	modified, _ := rules.Date(a.head.Header, "Last-Modified")
	// ServeContent would leave it out for all of an encoded body.
	w.Header().Set("Content-Length", strconv.FormatInt(a.kept.Length(), 10))
	out := &flusher{ResponseWriter: w}
	http.ServeContent(out, r, "", modified, a.kept)
	return out.status, out.sent
}

// relay copies a body that may pause. The headers leave before its first byte.
func relay(w *flusher, r *http.Request, a *answer) (sent int64, err error) {
	w.flush()
	body := a.body(r.Context())
	// Without a length, net/http would hold bytes back to frame them.
	if file, ok := w.ResponseWriter.(io.ReaderFrom); ok && a.kept != nil && a.head.Length > objects.ChunkSize && connOf(r) != nil {
		sent, err = a.kept.Follow(file)
		if err != nil {
			return sent, err
		}
	}
	rest, err := pump(w, body)
	return sent + rest, err
}

func pump(w io.Writer, body io.Reader) (int64, error) {
	chunk := objects.Chunks.Get().(*[objects.ChunkSize]byte)
	defer objects.Chunks.Put(chunk)
	return io.CopyBuffer(w, struct{ io.Reader }{body}, chunk[:])
}

// flusher sends each write at once.
type flusher struct {
	http.ResponseWriter
	status int
	sent   int64
}

func (f *flusher) WriteHeader(status int) {
	f.status = status
	f.ResponseWriter.WriteHeader(status)
}

func (f *flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	f.sent += int64(n)
	f.flush()
	return n, err
}

func (f *flusher) flush() { _ = http.NewResponseController(f.ResponseWriter).Flush() } // the next write fails too
