package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/xrash/smetrics"

	"github.com/kringle/kringle/kv"
)

// The exit codes. Scripts rely on them.
const (
	exitDone = iota
	exitError
	exitUsage
	exitNotFound
	exitCondition
	exitUnavailable
	exitUnknown
)

// usageError is a command line that makes no sense.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// asUsage blames the command line for a request that the peer found invalid.
func asUsage(err error) error {
	if errors.Is(err, kv.ErrInvalid) {
		return usageError{err}
	}
	return err
}

// exitStatus ends a command with this code and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// explain tells the user what went wrong, and returns the exit code.
func explain(stderr io.Writer, command string, err error) int {
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	code := exitCode(err)
	if code == exitError && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintf(stderr, "%s: %s\n", command, harmless(err.Error()))
	if code == exitUsage {
		fmt.Fprintf(stderr, "See \"%s --help\".\n", command)
	}
	return code
}

func exitCode(err error) int {
	switch {
	case errors.Is(err, kv.ErrUnknown):
		return exitUnknown
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, kv.ErrNotFound):
		return exitNotFound
	case errors.Is(err, kv.ErrCondition):
		return exitCondition
	case errors.Is(err, kv.ErrUnavailable):
		return exitUnavailable
	}
	return exitError
}

// suggest names the choice that a mistyped word is nearest to, if one is near.
func suggest(prefix, word string, choices []string) string {
	best, score := "", 0.8
	for _, choice := range choices {
		if s := smetrics.JaroWinkler(word, choice, 0.7, 4); s > score {
			best, score = choice, s
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", prefix+best)
}
