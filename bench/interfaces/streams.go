package main

import (
	"context"
	"errors"
	"time"

	"github.com/kringle/kringle/kv"
)

var errMissed = errors.New("the listener missed an event")

func (b *bench) watch(name string, size int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		watched, value := b.unique(), text(size)
		listen := func(ctx context.Context, heard func()) error { return d.watch(ctx, watched, false, heard) }
		return b.delivery(ctx, listen, func() error {
			_, err := setup.Do(ctx, kv.Op{Kind: kv.Put, Key: watched, Value: value})
			return err
		})
	}}
}

func (b *bench) channel(name string, size int) row {
	return row{name, func(ctx context.Context, d door, _ store) (string, error) {
		channel, data := b.unique(), text(size)
		listen := func(ctx context.Context, heard func()) error { return d.subscribe(ctx, channel, heard) }
		return b.delivery(ctx, listen, func() error { return d.publish(ctx, channel, data) })
	}}
}

// delivery times from the start of send until a listener has heard of it.
func (b *bench) delivery(ctx context.Context, listen func(ctx context.Context, heard func()) error, send func() error) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	events, ended := make(chan struct{}, 1024), make(chan struct{})
	defer func() { stop(nil); <-ended }()
	go func() {
		defer close(ended)
		stop(listen(ctx, func() { events <- struct{}{} }))
	}()
	hear := func(patience time.Duration) error {
		select {
		case <-events:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
			return errMissed
		}
	}
	// What is sent goes unheard until the listener is established.
	err := errMissed
	for errors.Is(err, errMissed) {
		if err = send(); err == nil {
			err = hear(100 * time.Millisecond)
		}
	}
	// One that was only late must not be taken for the next.
	for err == nil {
		err = hear(100 * time.Millisecond)
	}
	if !errors.Is(err, errMissed) {
		return "", err
	}
	return b.median(nil, func() error {
		if err := send(); err != nil {
			return err
		}
		return hear(10 * time.Second)
	})
}

// initial times a watch until it has reported the keys that exist.
func (b *bench) initial(name string, keys int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		load, err := fill(ctx, setup, b.unique(), keys, usualSize, "")
		if err != nil {
			return "", err
		}
		return b.median(nil, func() error {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			seen := 0
			err := d.watch(ctx, load.Prefix, true, func() {
				seen++
				if seen == keys {
					stop()
				}
			})
			if seen >= keys {
				return nil
			}
			return err
		})
	}}
}
