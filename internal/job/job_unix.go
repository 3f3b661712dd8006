//go:build unix

package job

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript kills its process group once its input closes, which happens even
// if this process and the supervisor are killed together. It tells when it is
// deaf to the job's signals.
const guardScript = `trap '' HUP INT QUIT TERM TSTP; echo; read _; kill -KILL 0`

// job is a process group that a guard leads, and all that descends from a supervisor.
type job struct {
	guard *exec.Cmd
	// guardInput is held only so that it stays open.
	guardInput io.Closer
	supervisor *exec.Cmd
	// tether is a socket. The supervisor kills the job when it ends, and tells on it what failed.
	tether *os.File
	// terminal is set if the job was given the foreground.
	terminal *os.File
}

// start turns cmd into a supervisor that runs it.
func start(cmd *exec.Cmd) (*job, error) {
	// If the supervisor is killed, its descendants become this process's.
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	j := &job{}
	err := j.startGuard(cmd.Stdin)
	if err == nil {
		err = j.startSupervisor(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

func (j *job) startGuard(input io.Reader) error {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// Outside the foreground, a command that reads its terminal is suspended.
	if in, ok := input.(*os.File); ok && inForeground(in) {
		j.terminal = in
		guard.SysProcAttr.Foreground = true
		guard.SysProcAttr.Ctty = int(in.Fd())
		// The command inherits this. After Ctrl-Z, the shell would never get its terminal back.
		signal.Ignore(syscall.SIGTSTP)
	}
	ready, err := guard.StdoutPipe()
	if err != nil {
		return err
	}
	if j.guardInput, err = guard.StdinPipe(); err != nil {
		return err
	}
	if err := guard.Start(); err != nil {
		return err
	}
	j.guard = guard
	_, err = ready.Read(make([]byte, 1))
	return err
}

func (j *job) startSupervisor(cmd *exec.Cmd) error {
	program, err := self()
	if err != nil {
		return err
	}
	// The far end is inherited under its own number. ExtraFiles would take number 3,
	// which the user may have opened for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	j.tether = os.NewFile(uintptr(ends[0]), "tether")
	cmd.Args = append([]string{os.Args[0], superviseWord, strconv.Itoa(ends[1]), strconv.Itoa(j.group()), cmd.Path}, cmd.Args...)
	cmd.Path = program
	// A group of its own spares it the signals for this process's group and for the job's.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	j.supervisor = cmd
	return nil
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// group cannot name strangers: its ID stays ours until close reaps the guard.
func (j *job) group() int { return j.guard.Process.Pid }

func (j *job) terminate() {
	// What this misses is killed a little later, by the supervisor.
	pids, _ := descendants(j.supervisor.Process.Pid)
	// Each process is told once: many take a second signal as an order to stop at once.
	targets := slices.DeleteFunc(pids, func(pid int) bool {
		group, _ := syscall.Getpgid(pid)
		return group == j.group()
	})
	for _, target := range append(targets, -j.group()) {
		_ = syscall.Kill(target, syscall.SIGTERM)
		_ = syscall.Kill(target, syscall.SIGCONT)
	}
}

func (j *job) kill() { _ = syscall.Shutdown(int(j.tether.Fd()), syscall.SHUT_WR) }

// close is called once the supervisor has ended. It returns why the command did
// not start, or why a part of it still runs.
func (j *job) close() (err error) {
	if j.guard != nil {
		_ = syscall.Kill(-j.group(), syscall.SIGKILL)
		_ = j.guard.Wait()
	}
	if j.supervisor != nil {
		err = j.outcome()
	}
	_ = j.tether.Close()
	if j.terminal != nil {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(int(j.terminal.Fd()), unix.TIOCSPGRP, syscall.Getpgrp())
	}
	return err
}

func (j *job) outcome() error {
	if failure, _ := io.ReadAll(j.tether); len(failure) > 0 {
		return errors.New(string(failure))
	}
	// Something is left only if the supervisor was killed.
	return killDescendants(reap(func(int, syscall.WaitStatus) {}))
}

func exitCode(exit *exec.ExitError) int { return shellCode(exit.Sys().(syscall.WaitStatus)) }
