package api

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/kringle/kringle/internal/access"
)

func TestTokenIsDrawnOnceAndPrivate(t *testing.T) {
	dir := t.TempDir()
	first, err := EnsureToken(dir)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := EnsureToken(dir); again != first {
		t.Errorf("the token changed from %q to %q", first, again)
	}
	if other, _ := EnsureToken(t.TempDir()); other == first {
		t.Error("two folders got one token")
	}
	if info, _ := os.Stat(filepath.Join(dir, access.TokenFile)); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the token's mode is %v", info.Mode())
	}
}
