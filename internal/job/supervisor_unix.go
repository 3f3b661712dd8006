//go:build unix

package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// superviseWord is the first argument of a supervisor. After it come the number
// of its tether, the job's process group, the command's path and its arguments.
const superviseWord = "__supervise"

// Supervise does the work of a job's supervisor and exits, if this process was
// started as one. A program that calls Run must call this first in main.
//
// The supervisor is the command's parent, and adopts the job's orphans. So it can
// find processes that have left the job's group or session, and it kills them
// when its tether closes, which happens even if the caller of Run is killed.
func Supervise() {
	const fixed = 5
	if len(os.Args) <= fixed || os.Args[1] != superviseWord {
		return
	}
	fd, _ := strconv.Atoi(os.Args[2])
	group, _ := strconv.Atoi(os.Args[3])
	syscall.CloseOnExec(fd)
	tether := os.NewFile(uintptr(fd), "tether")
	code, err := supervise(tether, group, os.Args[4], os.Args[fixed:])
	if err != nil {
		fmt.Fprint(tether, err)
	}
	os.Exit(code)
}

func supervise(tether io.Reader, group int, path string, args []string) (code int, err error) {
	// These are caught and dropped. If they were ignored, the command would inherit that.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	if err := adoptOrphans(); err != nil {
		return 1, err
	}
	command, err := syscall.ForkExec(path, args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
	})
	if err != nil {
		return 1, fmt.Errorf("cannot run %s: %w", path, err)
	}
	exited := make(chan int, 1)
	childless := reap(func(pid int, status syscall.WaitStatus) {
		if pid == command {
			command = 0 // The ID may be used again.
			exited <- shellCode(status)
		}
	})
	released := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, tether)
		close(released)
	}()
	select {
	case code = <-exited:
	case <-released:
		code = killedCode
	}
	return code, killDescendants(childless)
}

// reap waits for all children, and closes the channel once there are none.
func reap(ended func(pid int, status syscall.WaitStatus)) <-chan struct{} {
	childless := make(chan struct{})
	go func() {
		defer close(childless)
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, 0, nil)
			if err == nil {
				ended(pid, status)
			} else if !errors.Is(err, syscall.EINTR) {
				return
			}
		}
	}()
	return childless
}

// killDescendants goes round until no child is left, as one may fork meanwhile.
func killDescendants(childless <-chan struct{}) error {
	const (
		pause = 5 * time.Millisecond
		// A process that cannot be killed gets this long to end by itself.
		refusalLimit = time.Second
	)
	for began := time.Now(); ; {
		pids, err := descendants(os.Getpid())
		for _, pid := range pids {
			if errors.Is(syscall.Kill(pid, syscall.SIGKILL), syscall.EPERM) {
				err = fmt.Errorf("process %d of the command still runs, as it is another user's; stop it as that user", pid)
			}
		}
		select {
		case <-childless:
			return nil
		case <-time.After(pause):
		}
		if err != nil && time.Since(began) > refusalLimit {
			return err
		}
	}
}

func descendants(root int) ([]int, error) {
	children, err := processTree()
	found := []int{root}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		found = append(found, children[parent]...)
		// The tree is read while it changes, so it may have a cycle.
		delete(children, parent)
	}
	return found[1:], err
}

const killedCode = 128 + int(syscall.SIGKILL)

func shellCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
