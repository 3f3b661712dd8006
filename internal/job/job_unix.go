//go:build unix

package job

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript kills its process group once its input closes, which happens even
// if this process is killed. It tells when it is deaf to the job's signals.
const guardScript = `trap '' HUP INT QUIT TERM TSTP; echo; read _; kill -KILL 0`

// job is a process group, led by a guard.
type job struct {
	guard  *exec.Cmd
	tether io.Closer
	// terminal is set if the job was given the foreground.
	terminal *os.File
}

func start(cmd *exec.Cmd) (*job, error) {
	j := &job{guard: exec.Command("/bin/sh", "-c", guardScript)}
	j.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	ready, err := j.guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if j.tether, err = j.guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := j.guard.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: j.guard.Process.Pid}
	// Outside the foreground, a command that reads its terminal is suspended.
	if in, ok := cmd.Stdin.(*os.File); ok && inForeground(in) {
		j.terminal, cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = in, true, int(in.Fd())
		// The command inherits this. After Ctrl-Z, the shell would never get its terminal back.
		signal.Ignore(syscall.SIGTSTP)
	}
	if _, err = ready.Read(make([]byte, 1)); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// signal cannot hit a stranger: the group's ID stays ours until close reaps the guard.
func (j *job) signal(s syscall.Signal) { _ = syscall.Kill(-j.guard.Process.Pid, s) }

func (j *job) terminate() {
	j.signal(syscall.SIGTERM)
	j.signal(syscall.SIGCONT)
}

func (j *job) kill() { j.signal(syscall.SIGKILL) }

func (j *job) close() {
	j.kill()
	_ = j.guard.Wait()
	if j.terminal != nil {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(int(j.terminal.Fd()), unix.TIOCSPGRP, syscall.Getpgrp())
	}
}

func exitCode(exit *exec.ExitError) int {
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return exit.ExitCode()
}
