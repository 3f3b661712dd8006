package testnet

import "errors"

func (r *run) freeze(bool) error { return errors.New("a process cannot be frozen on Windows") }

func (r *run) terminate() error { return r.tether.Close() }
