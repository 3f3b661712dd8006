package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
)

const maxJSON = 1 << 20

// Reply answers with v as JSON or, if err is set, with the error and its status.
func Reply(w http.ResponseWriter, v any, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
}

func fail(w http.ResponseWriter, err error) {
	e := rpc.ErrorOf(err)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(rpc.ExtendedHeader, "true")
	if e.Status() == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(e.Status())
	_ = json.NewEncoder(w).Encode(e)
}

// Decode fills v from a request's JSON. An empty body leaves v as it is.
func Decode(r *http.Request, v any) error {
	d := json.NewDecoder(io.LimitReader(r.Body, maxJSON))
	// A misspelt limit must not pass for no limit.
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil && !errors.Is(err, io.EOF) {
		return rpc.Invalidf("the request's JSON: %w", err)
	}
	return nil
}
