package api

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/store"
)

// EnsureToken returns the token of the peer in dir, and draws one if it has none.
func EnsureToken(dir string) (string, error) {
	token, err := access.ReadToken(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = rand.Text()
	return token, store.WriteFile(filepath.Join(dir, access.TokenFile), []byte(token+"\n"))
}

// prove lets a client on this machine verify the peer at less cost than TLS.
func (s *Server) prove(w http.ResponseWriter, r *http.Request) error {
	q, c := options(r, "nonce"), r.Context().Value(connKey{}).(*conn)
	if !c.from.plain {
		q.refuse("beyond loopback, TLS is the proof")
	}
	if q.err == nil {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, access.Proof(string(s.token), q.Get("nonce"), c.RemoteAddr(), c.LocalAddr()))
	}
	return q.err
}
