package p2p

import (
	"context"
	"errors"
	"time"
)

// stagger is the head start that each attempt has on the next.
const stagger = 150 * time.Millisecond

var errNoAddress = errors.New("no peer knows its address")

type attempt[T any] func(context.Context) (T, error)

// first starts each attempt in turn, without waiting long for a slow one, and
// returns the first result. Later ones are discarded.
func first[T any](ctx context.Context, attempts []attempt[T], discard func(T)) (winner T, _ error) {
	if len(attempts) == 0 {
		return winner, errNoAddress
	}
	type outcome struct {
		result T
		err    error
	}
	outcomes := make(chan outcome)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failures []error
	won := false
	for running := 0; running > 0 || len(attempts) > 0; {
		var next <-chan time.Time
		if len(attempts) > 0 {
			go func(try attempt[T]) {
				result, err := try(ctx)
				outcomes <- outcome{result, err}
			}(attempts[0])
			running++
			attempts, next = attempts[1:], time.After(stagger)
		}
		select {
		case <-next:
		case o := <-outcomes:
			running--
			switch {
			case o.err != nil:
				failures = append(failures, o.err)
			case won:
				discard(o.result)
			default:
				winner, won, attempts = o.result, true, nil
				cancel()
			}
		}
	}
	if won {
		return winner, nil
	}
	return winner, errors.Join(failures...)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
