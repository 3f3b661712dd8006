//go:build !unix

package p2p

import "syscall"

// writeOnce leaves all to the link's writer, for sockets here have no write that
// cannot wait.
func writeOnce(syscall.RawConn, []byte) int { return 0 }
