package cache

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
)

// logSize is how many requests a peer remembers.
const logSize = 1000

// Entry is one request in a peer's log.
type Entry struct {
	Time time.Time `json:"time"`
	// Client is an address, or a guest that asked this peer as a home.
	Client string `json:"client"`
	Mirror string `json:"mirror"`
	Method string `json:"method"`
	// URL is the origin's, without its secrets.
	URL    string `json:"url"`
	Status int    `json:"status"`
	// Outcome is hit, revalidated, stale, miss, bypass or error.
	Outcome  string        `json:"outcome"`
	Bytes    int64         `json:"bytes"`
	Duration time.Duration `json:"duration_ns"`
	// Why says why the request was not shared, or failed.
	Why string `json:"why,omitempty"`
}

func (x *exchange) entry(status int, outcome string, sent int64, why string) Entry {
	return Entry{
		Time: x.start, Client: x.r.RemoteAddr, Mirror: x.site.counters.label, Method: x.r.Method, URL: x.url,
		Status: status, Outcome: outcome, Bytes: sent, Duration: time.Since(x.start), Why: cmp.Or(why, x.note),
	}
}

func (a *answer) outcome() string {
	switch {
	case a.stale:
		return "stale"
	case a.tier == bypassed:
		return "bypass"
	case a.tier == fromOrigin:
		return "miss"
	case a.status == http.StatusNotModified:
		return "revalidated"
	}
	return "hit"
}

// why explains an answer that the ring's next client will not get from the cache.
func why(req *request, a *answer) string {
	switch {
	case a.stale && a.failed:
		return "the origin fails"
	case a.tier.isHit():
		return ""
	case a.forward == "method":
		return "a write goes to the origin"
	case a.tier == bypassed && req.signed():
		return "the URL's query holds a secret"
	case a.tier == bypassed && req.credential() != "":
		return "the request has the header " + req.credential()
	case a.tier == bypassed && req.directives.NoStore:
		return "the request says no-store"
	case a.tier == bypassed && req.header["Range"] != nil:
		return "the range lies far ahead of the download"
	case !a.head.Policy.Storable:
		return whyNotStorable(req, a.head)
	case a.tier == bypassed:
		return "only the origin can answer this request"
	case a.kept == nil:
		return "this peer's cache has no room for it"
	}
	return a.note
}

func whyNotStorable(req *request, head *objects.Head) string {
	switch p := &head.Policy; {
	case isGatewayPage(req, head.Status, head.Header):
		return "a web page came in the place of a download"
	case p.NoStore:
		return "the origin says no-store"
	case p.Private:
		return "the origin says private"
	case slices.Contains(p.Vary, "*"):
		return "the origin says Vary: *"
	case head.Personal:
		return "the origin sets a cookie, and names no lifetime"
	case head.Status != http.StatusOK:
		return fmt.Sprintf("the origin's %d is not kept", head.Status)
	}
	return "the response has no end"
}

// requestLog holds the last requests.
type requestLog struct {
	mu      sync.Mutex
	entries [logSize]Entry
	count   int
	// grown, if someone waits, is closed by the next entry.
	grown chan struct{}
}

func (l *requestLog) add(e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[l.count%logSize] = e
	l.count++
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// since returns what is left of the entries from number seen on, and the next number.
func (l *requestLog) since(seen int) (entries []Entry, next int, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := max(seen, l.count-logSize); i < l.count; i++ {
		entries = append(entries, l.entries[i%logSize])
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return entries, l.count, l.grown
}

// Log yields this peer's last requests and, with follow, each new one as it ends.
// A reader that falls far behind misses some.
func (c *Cache) Log(ctx context.Context, follow bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for seen := 0; ; {
			entries, next, grown := c.requests.since(seen)
			seen = next
			for _, e := range entries {
				e.URL = origin.Redacted(e.URL)
				if !yield(e) {
					return
				}
			}
			if !follow {
				return
			}
			select {
			case <-grown:
			case <-ctx.Done():
				return
			case <-c.ctx.Done():
				return
			}
		}
	}
}
