//go:build unix

package testnet

import "syscall"

func (r *run) freeze(frozen bool) error {
	if r.frozen = frozen; frozen {
		return r.cmd.Process.Signal(syscall.SIGSTOP)
	}
	return r.cmd.Process.Signal(syscall.SIGCONT)
}

func (r *run) terminate() error {
	if err := r.freeze(false); err != nil {
		return err
	}
	return r.cmd.Process.Signal(syscall.SIGTERM)
}
