package api

import (
	"crypto/rand"
	"errors"
	"io/fs"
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
