//go:build !linux

package store

import "os"

func syncData(f *os.File) error { return f.Sync() }

func openDirect(string) *os.File { return nil }
