package simring_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

var watchSeeds = flag.Uint64("watch-seeds", 4, "how many seeds the search of watches alone tries")

// watchedKeys changes keys while followers move from peer to peer with their tokens.
type watchedKeys struct {
	*tasks
	writes    int
	acked     []ackedWrite
	followers []*follower
}

type ackedWrite struct {
	key, value string
	began      time.Duration
}

// watches checks that each change is seen once and in order. A write comes about once in
// each period, and each of so many followers moves once in twenty.
func (t *tasks) watches(period time.Duration, followers int) func() error {
	w := &watchedKeys{tasks: t}
	kinds := []follower{
		{key: "watched/", options: kv.WatchOptions{Prefix: true, Initial: true}},
		{key: "watched/", options: kv.WatchOptions{Prefix: true}},
		{key: "watched/count0"},
		{key: "watched/key0", options: kv.WatchOptions{Initial: true}},
	}
	for i, first := 0, t.Rand().IntN(len(kinds)); i < followers; i++ {
		f := kinds[(first+i)%len(kinds)]
		f.watchedKeys, f.stop, f.seen = w, func() {}, map[string][]kv.Event{}
		w.followers = append(w.followers, &f)
		f.roam(20 * period)
	}
	t.every(period, w.write)
	return w.check
}

func (w *watchedKeys) write(_ *simring.Peer, task keys.Task) {
	w.writes++
	value, began, n := fmt.Sprint("v", w.writes), w.Now(), w.Rand().IntN(4)
	putAt := func(n int) kv.Op {
		return kv.Op{Kind: kv.Put, Key: fmt.Sprint("watched/key", n%4), Value: []byte(value)}
	}
	ops := []kv.Op{putAt(n)}
	switch w.Rand().IntN(8) {
	case 0, 1, 2:
		// A counter shows every change that is committed, acknowledged or not.
		ops[0] = kv.Op{Kind: kv.Add, Key: fmt.Sprint("watched/count", n), Delta: 1}
	case 3:
		ops[0].Kind, ops[0].Value = kv.Remove, nil
	case 4:
		ops[0].TTL = 300 * time.Millisecond
	case 5:
		ops = append(ops, putAt(n+1))
	}
	var err error
	if len(ops) == 1 {
		_, err = task.Do(ops[0])
	} else {
		_, err = task.Transact(kv.Txn{Then: ops})
	}
	for _, op := range ops {
		if err == nil && op.Kind == kv.Put {
			w.acked = append(w.acked, ackedWrite{op.Key, value, began})
		}
	}
}

func (w *watchedKeys) lostData() bool { return slices.ContainsFunc(losingData, w.Draws) }

// follower is one program that watches.
type follower struct {
	*watchedKeys
	key     string
	options kv.WatchOptions
	// session counts its watches. Only the last one counts.
	session int
	stop    func()
	// node runs that, and mayEnd says that it has ended or is not sure to go on.
	node   *sim.Node
	mayEnd bool
	// whole says that it has missed nothing since that time, and seen holds what came since its last gap.
	whole bool
	since time.Duration
	seen  map[string][]kv.Event
}

func (f *follower) roam(period time.Duration) {
	if !f.Running() {
		return
	}
	f.move()
	f.After(time.Duration(f.Rand().Int64N(int64(2*period))), func() { f.roam(period) })
}

// move ends the watch, and resumes it on any peer. Under faults it may end early, in the
// midst of a page or a listing, and stay away until its next move.
func (f *follower) move() {
	f.stop()
	f.session++
	session, left, p := f.session, -1, f.AnyUp()
	if f.Running() {
		left = pickOf(f.tasks, 1, 2, 5, -1, -1)
	}
	if p == nil {
		f.node = nil
		return
	}
	f.node, f.mayEnd = p.Node, true
	f.stop = f.schedulers[p].Go(func(task keys.Task) {
		for e, err := range task.WatchWith(f.key, f.options) {
			if f.session != session {
				return
			}
			f.mayEnd = err != nil || left >= 0 || f.Upgrading
			if err != nil || left == 0 {
				return
			}
			left--
			f.take(e)
		}
	})
}

func (f *follower) take(e kv.Event) {
	f.options.Since = e.Token
	switch e.Kind {
	case kv.Watching:
		if !f.whole {
			f.whole, f.since = true, f.Now()
		}
		f.done["watching"]++
	case kv.Gap:
		// A listing that is broken off starts again.
		if f.whole && !f.Upgrading && !f.lostData() && f.Config.Arcs.Limits.ArchiveBytes == 0 {
			f.failf("a watch of %s had a gap within the history", f.key)
		}
		f.whole, f.since = !f.options.Initial, f.Now()
		clear(f.seen)
		f.done["watch's gap"]++
	default:
		f.takeChange(e)
	}
}

func (f *follower) takeChange(e kv.Event) {
	seen := f.seen[e.Key]
	f.seen[e.Key] = append(seen, e)
	f.done["event "+e.Kind.String()]++
	if !(wire.Pattern{Key: f.key, Prefix: f.options.Prefix}).Matches(e.Key) {
		f.failf("a watch of %s got an event of %s", f.key, e.Key)
	}
	if len(seen) == 0 {
		return
	}
	last := seen[len(seen)-1]
	before, _ := strconv.Atoi(string(last.Value))
	switch {
	case e.Version <= last.Version || e.Kind == kv.Present:
		f.failf("a watch repeated %s: version %d came after %d", e.Key, e.Version, last.Version)
	case strings.Contains(e.Key, "count") && string(e.Value) != strconv.Itoa(before+1):
		f.failf("a watch skipped changes of %s: %s came after %s", e.Key, e.Value, last.Value)
	}
}

// check compares what the follower has seen with the writes, and with the keys at the end.
func (f *follower) check(final map[string]kv.Version) error {
	if !f.whole {
		return fmt.Errorf("a watch of %s was never established", f.key)
	}
	pattern := wire.Pattern{Key: f.key, Prefix: f.options.Prefix}
	for _, write := range f.acked {
		reported := func(e kv.Event) bool { return string(e.Value) == write.value }
		if write.began > f.since && pattern.Matches(write.key) && !f.lostData() && !slices.ContainsFunc(f.seen[write.key], reported) {
			return fmt.Errorf("a watch skipped the put of %s to %s", write.value, write.key)
		}
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(final)), slices.Sorted(maps.Keys(f.seen))) {
		var has kv.Version
		seen := f.seen[key]
		if n := len(seen); n > 0 && (seen[n-1].Kind == kv.Written || seen[n-1].Kind == kv.Present) {
			has = seen[n-1].Version
		}
		if has != final[key] && pattern.Matches(key) && (f.options.Initial || len(seen) > 0) {
			return fmt.Errorf("a watch skipped the last change of %s: it has version %d, not %d", key, has, final[key])
		}
	}
	return nil
}

func (w *watchedKeys) check() error {
	// A watch that still runs must have come through the faults by itself.
	for _, f := range w.followers {
		if f.node == nil || f.node.Crashed() || f.mayEnd {
			f.move()
		}
	}
	err := w.compare()
	for end := w.Now() + 30*time.Second; err != nil && w.wrong == nil && w.Now() < end; {
		w.Run(time.Second)
		err = w.compare()
	}
	// The last keys may still expire, and the last arcs move.
	for tries := 5; err == nil; tries-- {
		busy := w.checkIdle()
		if busy == nil || tries == 1 {
			err = busy
			break
		}
	}
	for _, f := range w.followers {
		f.stop()
	}
	return err
}

func (w *watchedKeys) compare() error {
	final := map[string]kv.Version{}
	err := w.run(func(task keys.Task) error {
		for e, err := range task.List("watched/") {
			if err != nil {
				return err
			}
			final[e.Key] = e.Version
		}
		return nil
	})
	for _, f := range w.followers {
		err = errors.Join(err, f.check(final))
	}
	return err
}

// checkIdle wants no message of watches but one renewal a second from a peer to another.
func (w *watchedKeys) checkIdle() (err error) {
	const seconds = 3
	usual, renewals := w.Trace, map[[2]guid.ID]int{}
	w.Trace = func(from *sim.Node, to guid.ID, message proc.Message) {
		usual(from, to, message)
		_, renews := message.(*wire.Renew)
		if renews {
			renewals[[2]guid.ID{from.Self(), to}]++
		}
		if ofOneArc(message) || renews && renewals[[2]guid.ID{from.Self(), to}] > seconds+1 {
			err = fmt.Errorf("an idle watch sent a %T", message)
		}
	}
	w.Run(seconds * time.Second)
	w.Trace = usual
	return err
}

// ofOneArc reports that a message serves the watches of one arc.
func ofOneArc(message proc.Message) bool {
	switch m := message.(type) {
	case *wire.Request:
		return m.Op.Watch != nil
	case *wire.Subscribe, *wire.News:
		return true
	}
	return false
}

// tryWatches has more writes and moves than the search of all tasks, and recoveries too.
func tryWatches(seed uint64, done map[string]int, plant func(*tasks)) error {
	t := withTasks(simring.NewTrial(seed), done, nil)
	defer t.close()
	t.Size, t.Upgrading = min(t.Size, 5), seed%4 == 0
	t.Config.Arcs.Limits.ArcBytes *= 2
	t.Config.Arcs.ScrubEvery = time.Second
	if seed%5 == 0 {
		t.Config.Arcs.Limits.ArchiveBytes, t.Config.Arcs.Limits.FollowFor = 200, 2*time.Second
	}
	if plant != nil {
		plant(t)
	}
	err := t.Try(func(*simring.Trial) func() error { return t.watches(60*time.Millisecond, 4) })
	return errors.Join(t.wrong, err)
}

func TestWatchesUnderFaults(t *testing.T) {
	done := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*watchSeeds; seed++ {
		if err := tryWatches(seed, done, nil); err != nil {
			t.Errorf("seed %d (replay with -run WatchesUnderFaults -seed %d -watch-seeds 1): %v", seed, seed, err)
		}
	}
	t.Logf("%d seeds: %v", *watchSeeds, done)
	if done["event put"] == 0 && *watchSeeds > 1 {
		t.Error("no event was checked")
	}
}

func TestWatchSearchCatchesPlantedBugs(t *testing.T) {
	onPolls := func(change func(*wire.Op)) func(*tasks) {
		return func(t *tasks) {
			t.meddle = func(op *wire.Op) {
				if op.Kind == wire.Poll && op.Watch != nil && op.Watch.PageBytes > 0 {
					change(op)
				}
			}
		}
	}
	for symptom, plant := range map[string]func(*tasks){
		"a watch repeated": onPolls(func(op *wire.Op) { op.Version = max(1, op.Version-1) }),
		"a watch skipped": onPolls(func(op *wire.Op) {
			op.Watch = &wire.Watch{Within: op.Watch.Within, Report: wire.Patterns{{Key: "watched/key", Prefix: true}}}
		}),
		"a gap within the history": func(t *tasks) { t.Config.Arcs.Limits.FollowFor = time.Millisecond },
		"an idle watch sent": func(t *tasks) {
			t.meddle = func(op *wire.Op) {
				if op.Kind == wire.Await && op.From == 0 {
					op.Version = 0 // The leader refuses it, so the watch polls.
				}
			}
		},
	} {
		caught := false
		for seed := uint64(1); seed < 20 && !caught; seed++ {
			err := tryWatches(seed, map[string]int{}, plant)
			caught = err != nil && strings.Contains(err.Error(), symptom)
		}
		if !caught {
			t.Errorf("no seed failed with %q", symptom)
		}
	}
}
