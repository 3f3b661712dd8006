package redis

import (
	"errors"
	"slices"
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// probeWait is short, since the ring has just had its full time for these keys.
	probeWait = time.Second
	maxProbed = 4 * maxRun
)

// unreachable returns the calls of a failed run that have a key which does not answer.
// Clients put unrelated commands in one pipeline, and the others need not fail with them.
func (c *conn) unreachable(run []*call) []*call {
	var keys []read
	for _, k := range run {
		keys = k.appendKeys(keys)
	}
	keys = distinct(keys)
	if len(keys) > maxProbed {
		return nil
	}
	reached := c.probe(keys)
	return slices.DeleteFunc(slices.Clone(run), func(k *call) bool {
		return !slices.ContainsFunc(k.appendKeys(nil), func(r read) bool { return !reached[r.key] })
	})
}

// probe returns the keys whose replicas answer in time.
func (c *conn) probe(keys []read) map[string]bool {
	type outcome struct {
		key string
		err error
	}
	outcomes := make(chan outcome, len(keys))
	for _, r := range keys {
		c.store.Submit(kv.Op{Kind: kv.Stat, Key: r.key}, func(_ kv.Result, err error) { outcomes <- outcome{r.key, err} })
	}
	reached, timeout := map[string]bool{}, time.After(probeWait)
	for range keys {
		select {
		case o := <-outcomes:
			reached[o.key] = !errors.Is(o.err, kv.ErrUnavailable)
		case <-timeout:
			return reached
		}
	}
	return reached
}
