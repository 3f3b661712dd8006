package job

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// self still works after an upgrade has replaced the program's file.
func self() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of each descendant whose own has ended.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// processTree returns the children of each process.
func processTree() (map[int][]int, error) {
	entries, err := os.ReadDir("/proc")
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // It may have ended.
		// The fields follow the process's name, which is in brackets and may hold any byte.
		fields := stat[bytes.LastIndexByte(stat, ')')+1:]
		var state string
		var parent int
		if _, err := fmt.Sscan(string(fields), &state, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	return children, err
}
