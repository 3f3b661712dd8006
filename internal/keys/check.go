package keys

import (
	"fmt"

	"github.com/kringle/kringle/kv"
)

// Check says what is wrong with an operation, if anything.
func Check(op kv.Op) error {
	if err := checkKey("key", op.Key); err != nil {
		return err
	}
	reads := op.Kind == kv.Get || op.Kind == kv.Stat
	expires := op.TTL > 0 || op.ExpireAt > 0
	switch {
	case op.Kind > kv.Touch:
		return invalid("there is no operation of kind %d", op.Kind)
	case op.If > kv.IfVersion:
		return invalid("there is no condition %d", op.If)
	case len(op.Value) > kv.MaxBuffered:
		return errOverBuffered
	case len(op.Value) > 0 && op.Kind != kv.Put:
		return invalid("only a put takes a value")
	case reads && op.If != kv.Always:
		return invalid("only writes take a condition")
	case op.Stale && !reads:
		return invalid("only reads can be stale")
	case op.If == kv.IfVersion && op.Version == 0:
		return invalid("no key has version 0; to write a new key, use the condition that it is absent")
	case op.If != kv.IfVersion && op.Version != 0:
		// Ignoring the version would turn a guarded write into a blind one.
		return invalid("a version counts only with the condition IfVersion")
	case op.TTL < 0 || op.TTL > kv.MaxTTL:
		return invalid("a TTL of %v is out of range; give up to 100 years, or none", op.TTL)
	case op.ExpireAt < 0 || op.ExpireAt > kv.MaxExpireAt:
		return invalid("%d is no time of expiry; give Unix milliseconds, before the year 10000", op.ExpireAt)
	case op.TTL > 0 && op.ExpireAt > 0:
		return invalid("give a TTL or a time of expiry, not both")
	case expires && op.Kind != kv.Put && op.Kind != kv.Touch && op.Kind != kv.Add:
		return invalid("only a put, an add or a touch takes a TTL")
	case op.KeepTTL && (expires || op.Kind != kv.Put):
		return invalid("only a put without a TTL can keep the old one")
	case op.Lease != "" && op.Kind != kv.Put:
		return invalid("only a put takes a lease")
	}
	return checkLength("lease's name", op.Lease)
}

func checkKey(what, key string) error {
	if key == "" {
		return invalid("the %s is empty; give 1 to %d bytes", what, kv.MaxKey)
	}
	return checkLength(what, key)
}

func checkLength(what, key string) error {
	if len(key) > kv.MaxKey {
		return fmt.Errorf("%w: the %s has %d bytes; give at most %d", kv.ErrTooLarge, what, len(key), kv.MaxKey)
	}
	return nil
}
