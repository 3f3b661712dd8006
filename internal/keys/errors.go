package keys

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// failure is a status other than OK. Its text is made only when asked for,
// because absent keys and failed conditions are everyday answers.
type failure struct {
	status  wire.Status
	key     string
	version kv.Version
	missing []guid.ID
	blocker guid.ID
}

func failureOf(key string, r *wire.Result) error {
	if r.Status == wire.OK {
		return nil
	}
	return &failure{r.Status, key, r.Version, r.Missing, r.Blocker}
}

func (f *failure) Unwrap() error {
	switch f.status {
	case wire.NotFound:
		return kv.ErrNotFound
	case wire.ConditionFailed:
		return kv.ErrCondition
	case wire.NotNumber:
		return kv.ErrNotNumber
	case wire.Overflow:
		return kv.ErrOverflow
	case wire.Invalid:
		return kv.ErrInvalid
	case wire.Denied:
		return kv.ErrDenied
	case wire.DiskFull:
		return kv.ErrDiskFull
	case wire.UploadGone, wire.Damaged, wire.Busy, wire.Unavailable, wire.NoVoters, wire.TooNew:
		return kv.ErrUnavailable
	case wire.Blocked, wire.Conflict, wire.Straddles, wire.Aborted:
		return kv.ErrUnavailable
	}
	return kv.ErrUnknown
}

func (f *failure) Is(target error) bool { return f.status == wire.TooNew && target == kv.ErrTooNew }

func (f *failure) Error() string { return f.Unwrap().Error() + ": " + f.cause() }

func (f *failure) cause() string {
	switch f.status {
	case wire.NotFound, wire.NotNumber, wire.Overflow:
		return quote(f.key)
	case wire.ConditionFailed:
		if f.version == 0 {
			return quote(f.key) + " does not exist"
		}
		return fmt.Sprintf("%s has version %d", quote(f.key), f.version)
	case wire.Invalid:
		return "the key's replicas refused it; check that all peers run the same version"
	case wire.Denied:
		return "this peer's ticket does not allow that; join with one from `peer invite` that does"
	case wire.DiskFull:
		return "the disk of " + f.culprit() + " is full; free some room there, remove keys or add a peer"
	case wire.TooNew:
		return f.culprit() + " runs an older release, which cannot do that; upgrade it, and start it if it is down"
	case wire.NoVoters:
		return "too many of the key's replicas have lost their vote, as after --restored on most peers; " +
			"check with `peer status --ring`, then run `peer recover`"
	case wire.UploadGone:
		return "the upload was out of touch with the ring for too long; send the value again"
	case wire.Damaged:
		return "the only copy of the value fails its checksum; put it again, or import it from an export"
	case wire.Blocked:
		return "a transaction has the key, and the arc that decides it has not answered; try again, and see `peer status --ring`"
	case wire.Conflict, wire.Straddles, wire.Aborted:
		return "the transaction was given up again and again, as the ring is overloaded or changing; try again"
	case wire.Busy:
		return "the ring is overloaded; try again with fewer requests at once"
	case wire.Unavailable:
		return f.outage()
	}
	return "the write may yet take effect, so read the key before repeating it: " + f.outage()
}

func (f *failure) culprit() string {
	if f.blocker.IsZero() {
		return "one of the key's replicas"
	}
	return "peer " + f.blocker.Short()
}

func (f *failure) outage() string {
	if len(f.missing) == 0 {
		return "no majority of the replicas answered; `peer status --ring` names the peers to start"
	}
	names := make([]string, len(f.missing))
	for i, id := range f.missing {
		names[i] = id.Short()
	}
	return fmt.Sprintf("no majority of the replicas answered; start the missing peers (%s), or run `peer meet HOST:PORT` if they have new addresses; see `peer status --ring`",
		strings.Join(names, ", "))
}

// quote makes any key fit for one line of a terminal.
func quote(key string) string {
	const shown = 80
	if len(key) > shown {
		return strconv.Quote(key[:shown]) + "..."
	}
	return strconv.Quote(key)
}

// interruption is the error of an operation that nobody waits for any more.
type interruption struct {
	writes bool
	cause  error
}

func interrupted(writes bool, cause error) error { return &interruption{writes, cause} }

func (i *interruption) Unwrap() []error {
	if i.writes {
		return []error{kv.ErrUnknown, i.cause}
	}
	return []error{kv.ErrUnavailable, i.cause}
}

func (i *interruption) Error() string { return fmt.Sprintf("%v: %v", i.Unwrap()[0], i.cause) }

// notDone is for the failure of a step that no reader can see, such as writing
// a chunk: whatever became of the step, the value was not stored.
func notDone(err error) error {
	if f, ok := errors.AsType[*failure](err); ok && f.status == wire.Unknown {
		return &failure{status: wire.Unavailable, missing: f.missing}
	}
	if i, ok := errors.AsType[*interruption](err); ok {
		return interrupted(false, i.cause)
	}
	return err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", kv.ErrInvalid, fmt.Sprintf(format, args...))
}

func tooLarge(limit uint64, advice string) error {
	return fmt.Errorf("%w: the value is over %s; %s", kv.ErrTooLarge, humanize.IBytes(limit), advice)
}

var (
	errOverMax      = tooLarge(kv.MaxValue, "store it in parts")
	errOverInline   = tooLarge(kv.MaxInline, "stream it with Open")
	errOverBuffered = tooLarge(kv.MaxBuffered, "stream it, with Write and Open in Go, or over HTTP")
)
