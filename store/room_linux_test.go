package store

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/kringle/kringle/internal/namespace"
)

func TestRemovesOfSmallValuesMakeRoomOnAFullDisk(t *testing.T) {
	t.Parallel()
	if !namespace.Enter(t) {
		return
	}
	disk := t.TempDir()
	must(t, syscall.Mount("", disk, "tmpfs", 0, fmt.Sprint("size=", DefaultReserve+16<<20)))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	b := openBench(t, disk, Options{})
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
	for ; !b.Full() || commits%10 > 0; commits++ {
		change(commits, false)
		b.checkRoom()
	}
	for commit := 0; commit < commits; commit += 2 {
		change(commit, true)
	}
	eventually(t, "half of the room is back", func() bool { return b.Room() > 4<<20 })

	// What is dead at a stop is freed after it.
	for ; !b.Full(); commits++ {
		change(commits, false)
		b.checkRoom()
	}
	for commit := range commits {
		change(commit, true)
	}
	b = b.reopen(Options{})
	defer b.Close()
	eventually(t, "most of the room is back", func() bool { return b.Room() > 10<<20 })
}
