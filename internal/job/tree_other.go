//go:build unix && !linux

package job

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

func self() (string, error) { return os.Executable() }

// adoptOrphans does nothing here, so an orphan is found only by its process group.
func adoptOrphans() error { return nil }

// processTree returns the children of each process.
func processTree() (map[int][]int, error) {
	out, err := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	children := map[int][]int{}
	for line := range strings.Lines(string(out)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	if len(children) > 0 {
		return children, nil // A supervisor may reap ps before Output does.
	}
	return nil, err
}
