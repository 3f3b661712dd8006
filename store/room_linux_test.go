package store

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/kringle/kringle/internal/namespace"
)

func TestRemovesOfSmallValuesMakeRoomOnAFullDisk(t *testing.T) { bothWays(t, removeFromAFullDisk) }

func removeFromAFullDisk(t *testing.T, o Options) {
	t.Parallel()
	if !namespace.Enter(t) {
		return
	}
	disk := t.TempDir()
	must(t, syscall.Mount("", disk, "tmpfs", 0, fmt.Sprint("size=", DefaultReserve+24<<20)))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	b := openBench(t, disk, o)
	change := func(commit int, remove bool) {
		var batch Batch
		for key, value := range written(commit) {
			if remove {
				value = nil
			}
			batch.Set(key, value)
		}
		b.commit(&batch)
	}
	commits := 0
	overfill := func() {
		for sure(FreeBytes(disk)) > DefaultReserve-2*memtable {
			change(commits, false)
			commits++
		}
		b.checkRoom()
	}
	overfill()
	for commit := range commits * 2 / 3 {
		change(commit, true)
	}
	eventually(t, "there is room again", func() bool { return !b.Full() })

	// What is dead at a stop is freed after it.
	overfill()
	for commit := range commits {
		change(commit, true)
	}
	b = b.reopen(o)
	defer b.Close()
	eventually(t, "there is room after a restart", func() bool { return !b.Full() })
}
