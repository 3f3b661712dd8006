//go:build !linux && !darwin

package p2p

import "syscall"

// limitUnsent has no such option to set here.
func limitUnsent(syscall.RawConn) {}
