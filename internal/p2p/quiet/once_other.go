//go:build !unix

package quiet

// Sockets here have no write that cannot wait.
func writeOnce(uintptr, []byte) int { return 0 }
