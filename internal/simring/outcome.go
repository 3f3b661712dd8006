package simring

import (
	"errors"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// ResultOf puts what a kv.Store answered in the form that a History takes.
func ResultOf(r kv.Result, err error) wire.Result {
	status := wire.Unavailable
	switch {
	case err == nil:
		status = wire.OK
	case errors.Is(err, kv.ErrUnknown):
		status = wire.Unknown
	case errors.Is(err, kv.ErrNotFound):
		status = wire.NotFound
	case errors.Is(err, kv.ErrCondition):
		status = wire.ConditionFailed
	}
	return wire.Result{Result: r, Status: status}
}
