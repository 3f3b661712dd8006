// Package dashboard serves the ring page: a live drawing of a ring's peers,
// routes and events. The page only looks. It reads no key and changes nothing.
package dashboard

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// Path is where Handler expects to be mounted.
const Path = "/ring/"

// timeout bounds each question to the ring. It outlasts an operation on an arc that
// has no majority, so that such a key is still located.
const timeout = 15 * time.Second

// policy lets the page load nothing from elsewhere, and no other site frame it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

//go:embed page
var files embed.FS

// Source is the ring as the page's peer sees it.
type Source interface {
	ID() guid.ID
	RingStatus(context.Context) (ring.Overview, error)
	StatusOf(context.Context, guid.ID) (ring.Status, error)
	Locate(ctx context.Context, key string) (ring.Location, error)
	RecentEvents() []ring.Event
	// RingActivity returns the activity of each peer that answers.
	RingActivity(context.Context) (map[guid.ID]Activity, error)
}

// Link returns the page's address on the peer whose API is at base, such as
// "http://127.0.0.1:7700". Links end up in terminals, logs and browser
// histories, so this one carries a pass that opens only the page, not the token.
func Link(base, token string) string { return base + Path + "#pass=" + pass(token) }

func pass(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("kringle ring page"))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Handler serves the page's files to all, and its data to those who show the
// token or Link's pass. Either comes in a header, never in a cookie, so a
// browser adds nothing to the requests of another site.
func Handler(source Source, token string) http.Handler {
	page, _ := fs.Sub(files, "page") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(page)))
	data := func(route string, get func(context.Context, *http.Request) (any, error)) {
		mux.Handle("GET "+Path+"data/"+route, guard(token, get))
	}

	views := &sampler{source: source}
	data("view", func(ctx context.Context, _ *http.Request) (any, error) { return views.current(ctx) })
	// Events have a route of their own, since a frozen peer holds up the view.
	data("events", func(context.Context, *http.Request) (any, error) { return source.RecentEvents(), nil })
	data("locate", func(ctx context.Context, r *http.Request) (any, error) {
		return source.Locate(ctx, r.URL.Query().Get("key"))
	})
	data("peers/{id}", func(ctx context.Context, r *http.Request) (any, error) {
		id, err := guid.Parse(r.PathValue("id"))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
		}
		return source.StatusOf(ctx, id)
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func guard(token string, get func(context.Context, *http.Request) (any, error)) http.HandlerFunc {
	viewer := pass(token)
	return func(w http.ResponseWriter, r *http.Request) {
		shown := []byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if token == "" || !hmac.Equal(shown, []byte(viewer)) && !hmac.Equal(shown, []byte(token)) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="kringle"`)
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		switch v, err := get(ctx, r); {
		case errors.Is(err, kv.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(v)
		}
	}
}
