//go:build !unix

package quiet

import "syscall"

// WriteOnce leaves all to the next Write, for sockets here have no write that
// cannot wait.
func WriteOnce(syscall.RawConn, []byte) int { return 0 }
