package api

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/rpc"
)

const (
	maxJSON = 1 << 20
	// pause is how often a silent stream shows that it is alive.
	pause = 5 * time.Second
)

// Reply answers with v as JSON or, if err is set, with the error and its status.
func Reply(w http.ResponseWriter, v any, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
}

func fail(w http.ResponseWriter, err error) {
	e := rpc.ErrorOf(err)
	w.Header().Set("Content-Type", "application/json")
	if e.Status() == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(e.Status())
	_ = json.NewEncoder(w).Encode(e)
}

// Decode fills v from a request's JSON. An empty body leaves v as it is.
func Decode(r *http.Request, v any) error {
	d := json.NewDecoder(io.LimitReader(r.Body, maxJSON))
	// A misspelt limit must not pass for no limit.
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil && !errors.Is(err, io.EOF) {
		return rpc.Invalidf("the request's JSON: %w", err)
	}
	return nil
}

// Stream answers with a line of JSON for each item, as it comes. An error after
// the first item is the last line, and cuts the response off, so that no HTTP
// client takes it for complete.
func Stream[T any](w http.ResponseWriter, items iter.Seq2[T, error]) {
	stream(newLines(w), items, true)
}

// stream without eager lets lines gather in the connection's buffer.
func stream[T any](l *lines, items iter.Seq2[T, error], eager bool) {
	defer l.close()
	for item, err := range items {
		if err != nil {
			l.fail(err)
			return
		}
		if !l.write(item, eager) {
			return
		}
	}
}

// lines is a streamed answer. While it has nothing to say it sends spaces, by
// which a client tells a quiet peer from a frozen one.
type lines struct {
	mu              sync.Mutex
	w               http.ResponseWriter
	beat            *time.Timer
	started, closed bool
}

func newLines(w http.ResponseWriter) *lines {
	w.Header().Set("Content-Type", "application/x-ndjson")
	l := &lines{w: w}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beat = time.AfterFunc(pause, l.alive)
	return l
}

func (l *lines) alive() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.started = true
		_, _ = io.WriteString(l.w, " ")
		l.flush()
		l.beat.Reset(pause)
	}
}

func (l *lines) flush() { _ = http.NewResponseController(l.w).Flush() }

func (l *lines) write(v any, flush bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = true
	err := json.NewEncoder(l.w).Encode(v)
	if flush {
		l.flush()
	}
	return err == nil
}

func (l *lines) fail(err error) {
	if l.close(); !l.started {
		fail(l.w, err)
		return
	}
	l.write(rpc.ErrorOf(err), true)
	panic(http.ErrAbortHandler)
}

func (l *lines) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.beat.Stop()
}

// query is a request's options, and the first thing that was wrong with them.
type query struct {
	url.Values
	err error
}

// options refuses all but the known names: "?tll=1h" must not store for ever.
func options(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.refuse("%w; percent-encode the query", err)
	}
	for name, given := range values {
		switch {
		case !slices.Contains(known, name):
			q.refuse("there is no option %q here (known: [%s]); write a ? in a key as %%3F", name, strings.Join(known, " "))
		case len(given) > 1:
			q.refuse("%s is given twice", name)
		}
	}
	return q
}

func (q *query) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = rpc.Invalidf(format, args...)
	}
}

// flag takes a name without a value for true.
func (q *query) flag(name string) bool {
	if q.Get(name) == "" {
		return q.Has(name)
	}
	v, err := strconv.ParseBool(q.Get(name))
	if err != nil {
		q.refuse("%s is true or false, not %q", name, q.Get(name))
	}
	return v
}

func (q *query) number(name string, bits int) uint64 {
	v, err := strconv.ParseUint(q.Get(name), 10, bits)
	if err != nil && q.Has(name) {
		q.refuse("%s is a whole number of up to %d bits, not %q", name, bits, q.Get(name))
	}
	return v
}

// duration returns 0 for an option that is not given.
func (q *query) duration(name string) time.Duration {
	d, err := rpc.ParseDuration(q.Get(name))
	if err != nil && q.Has(name) {
		q.refuse("%s: %w", name, err)
	}
	return d
}

// refuseBody is for routes whose operands are all options: one in the body must not pass
// for the default.
func (q *query) refuseBody(r *http.Request) {
	if n, _ := r.Body.Read(make([]byte, 1)); n > 0 {
		q.refuse("this route takes no body; give options in the query, as in ?ttl=30s")
	}
}
