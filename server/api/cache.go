package api

import (
	"fmt"
	"net/http"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/kv"
)

// Purge is the body of POST /v1/cache/purge. One of its fields is set.
type Purge struct {
	URL string `json:"url,omitempty"`
	All bool   `json:"all,omitempty"`
}

// HandleCache adds the web cache's routes.
func (s *Server) HandleCache(c *cache.Cache) {
	s.Handle("GET /v1/cache/stats", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stats, err := c.RingStats(r.Context())
		Reply(w, stats, err)
	}))
	s.Handle("POST /v1/cache/purge", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var order Purge
		var purged cache.Purged
		err := Decode(r, &order)
		switch {
		case err != nil:
		case order.All == (order.URL != ""):
			err = fmt.Errorf(`%w: give either "url" or "all"`, kv.ErrInvalid)
		case order.All:
			purged, err = c.PurgeAll(r.Context())
		default:
			purged, err = c.Purge(r.Context(), order.URL)
		}
		Reply(w, purged, err)
	}))
}
