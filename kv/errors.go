package kv

import "errors"

// Every interface wraps one of these, so errors.Is tells failures apart. After
// ErrUnknown a write may or may not take effect. After any other it does not.
var (
	ErrNotFound    = errors.New("key not found")
	ErrCondition   = errors.New("condition failed")
	ErrUnavailable = errors.New("not done")
	ErrUnknown     = errors.New("outcome unknown")
	ErrTooLarge    = errors.New("too large")
	ErrDiskFull    = errors.New("disk full")
	ErrInvalid     = errors.New("invalid request")
	ErrDenied      = errors.New("not allowed")
	ErrNotNumber   = errors.New("value is not a 64-bit integer")
	ErrOverflow    = errors.New("sum does not fit in 64 bits")
	// ErrTooNew comes with ErrUnavailable, until a peer of an older release is upgraded.
	ErrTooNew = errors.New("a peer's release is too old")
)
