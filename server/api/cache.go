package api

import (
	"context"
	"iter"
	"net/http"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/internal/rpc"
)

// Purge is the body of POST /v1/cache/purge. One of its fields is set.
type Purge struct {
	URL    string `json:"url,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	All    bool   `json:"all,omitempty"`
}

// Files is the body of the requests that fetch, pin and unpin. One of its fields is set.
type Files struct {
	URL    string `json:"url,omitempty"`
	Prefix string `json:"prefix,omitempty"`
}

// Mirrors is the answer to GET /v1/mirrors.
type Mirrors struct {
	// Address is where this peer serves them, if it does.
	Address string         `json:"address,omitempty"`
	Mirrors []cache.Mirror `json:"mirrors"`
}

// NewMirror is the body of POST /v1/mirrors.
type NewMirror struct {
	cache.Mirror
	Replace bool `json:"replace,omitempty"`
}

// Pins is the answer to GET /v1/cache/pins.
type Pins struct {
	Pins []string `json:"pins"`
}

var errURLOrPrefix = rpc.Invalidf(`give either "url" or "prefix"`)

func (f Files) valid() bool { return (f.URL == "") != (f.Prefix == "") }

// HandleCache adds the web cache's routes.
func (s *Server) HandleCache(c *cache.Cache) {
	s.Handle("GET /v1/cache/stats", answer(func(r *http.Request, _ done) (cache.RingStats, error) {
		return c.RingStats(r.Context())
	}))
	s.Handle("POST /v1/cache/purge", answer(func(r *http.Request, in Purge) (cache.Purged, error) {
		switch {
		case in == Purge{All: true}:
			return c.PurgeAll(r.Context())
		case in.All || !(Files{in.URL, in.Prefix}).valid():
			return cache.Purged{}, rpc.Invalidf(`give one of "url", "prefix" and "all"`)
		case in.Prefix != "":
			return c.PurgePrefix(r.Context(), in.Prefix)
		}
		return c.Purge(r.Context(), in.URL)
	}))
	s.Handle("POST /v1/cache/fetch", answer(func(r *http.Request, in Files) (cache.Fetched, error) {
		if in.URL == "" || in.Prefix != "" {
			return cache.Fetched{}, rpc.Invalidf(`give "url"`)
		}
		return c.Fetch(r.Context(), in.URL)
	}))
	s.Handle("GET /v1/cache/files", handler(func(w http.ResponseWriter, r *http.Request) error {
		q := options(r, "prefix")
		if q.err != nil {
			return q.err
		}
		stream(newLines(w), c.List(r.Context(), q.Get("prefix")), false)
		return nil
	}))
	s.Handle("GET /v1/cache/log", handler(func(w http.ResponseWriter, r *http.Request) error { return s.cacheLog(w, r, c) }))
	s.pinRoutes(c)
	s.mirrorRoutes(c)
}

func (s *Server) cacheLog(w http.ResponseWriter, r *http.Request, c *cache.Cache) error {
	q := options(r, "follow")
	live := q.flag("follow")
	if q.err != nil {
		return q.err
	}
	entries := func(ctx context.Context, l *lines) iter.Seq2[cache.Entry, error] {
		return func(yield func(cache.Entry, error) bool) {
			l.alive()
			c.Log(ctx, live)(func(e cache.Entry) bool { return yield(e, nil) })
		}
	}
	if live {
		return follow(s, w, r, entries)
	}
	l := newLines(w)
	stream(l, entries(r.Context(), l), false)
	return nil
}

func (s *Server) pinRoutes(c *cache.Cache) {
	s.Handle("GET /v1/cache/pins", answer(func(r *http.Request, _ done) (Pins, error) {
		pins, err := c.Pins(r.Context())
		return Pins{pins}, err
	}))
	s.Handle("POST /v1/cache/pin", answer(func(r *http.Request, in Files) (cache.Fetched, error) {
		if !in.valid() {
			return cache.Fetched{}, errURLOrPrefix
		}
		return c.Pin(r.Context(), in.URL+in.Prefix, in.Prefix != "")
	}))
	s.Handle("POST /v1/cache/unpin", answer(func(r *http.Request, in Files) (done, error) {
		if !in.valid() {
			return done{}, errURLOrPrefix
		}
		return done{}, c.Unpin(r.Context(), in.URL+in.Prefix, in.Prefix != "")
	}))
}

func (s *Server) mirrorRoutes(c *cache.Cache) {
	s.Handle("GET /v1/mirrors", answer(func(r *http.Request, _ done) (Mirrors, error) {
		list, err := c.ListMirrors(r.Context())
		return Mirrors{c.MirrorsAddress(), list}, err
	}))
	s.Handle("POST /v1/mirrors", answer(func(r *http.Request, in NewMirror) (cache.Mirror, error) {
		return c.AddMirror(r.Context(), in.Mirror, in.Replace)
	}))
	s.Handle("DELETE /v1/mirrors/{name}", answer(func(r *http.Request, _ done) (done, error) {
		return done{}, c.RemoveMirror(r.Context(), r.PathValue("name"))
	}))
}
