// Package rpc is what the API server and its Go client both speak: error
// codes, the shapes of JSON, and the frames of a pipelined connection.
package rpc

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/kringle/kringle/kv"
)

// Error is a failure as it travels.
type Error struct {
	Message string `json:"error"`
	Code    string `json:"code"`
}

// The codes that stand for no error of package kv alone.
const (
	Unauthorized = "unauthorized"
	NoRoute      = "no_route"
	BadMethod    = "bad_method"
	Internal     = "internal"
	// Streamed answers a Get whose value must be fetched by a request of its own.
	Streamed = "streamed"
)

// kinds has ErrUnknown first, as that outweighs whatever else an error wraps.
var kinds = []struct {
	code   string
	err    error
	status int
}{
	{"unknown", kv.ErrUnknown, http.StatusGatewayTimeout},
	{"not_found", kv.ErrNotFound, http.StatusNotFound},
	{"condition", kv.ErrCondition, http.StatusPreconditionFailed},
	{"too_large", kv.ErrTooLarge, http.StatusRequestEntityTooLarge},
	{"disk_full", kv.ErrDiskFull, http.StatusInsufficientStorage},
	{"invalid", kv.ErrInvalid, http.StatusBadRequest},
	{"denied", kv.ErrDenied, http.StatusForbidden},
	{"not_number", kv.ErrNotNumber, http.StatusConflict},
	{"overflow", kv.ErrOverflow, http.StatusConflict},
	{"unavailable", kv.ErrUnavailable, http.StatusServiceUnavailable},
	{Unauthorized, kv.ErrDenied, http.StatusUnauthorized},
	{NoRoute, errors.ErrUnsupported, http.StatusNotFound},
	{BadMethod, errors.ErrUnsupported, http.StatusMethodNotAllowed},
}

// ErrorOf returns the form in which err travels.
func ErrorOf(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{err.Error(), e.Code}
	}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			return &Error{err.Error(), k.code}
		}
	}
	return &Error{err.Error(), Internal}
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error of package kv that the code stands for, if any.
func (e *Error) Unwrap() error {
	_, err := e.kind()
	return err
}

// Status returns the HTTP status that goes with the code.
func (e *Error) Status() int {
	status, _ := e.kind()
	return status
}

func (e *Error) kind() (int, error) {
	for _, k := range kinds {
		if k.code == e.Code {
			return k.status, k.err
		}
	}
	return http.StatusInternalServerError, nil
}

// Invalidf returns an error that wraps kv.ErrInvalid.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", kv.ErrInvalid, fmt.Errorf(format, args...))
}
