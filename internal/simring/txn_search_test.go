package simring_test

import (
	"errors"
	"flag"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/keys/simtask"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var txnSeeds = flag.Uint64("txn-seeds", 5, "how many seeds the search of transactions tries")

const (
	// A group of keys takes groupCalls calls, which keeps the checker's search small.
	groupKeys  = 4
	groupCalls = 14
	burstCalls = 3
	// anyValue is the compare of a key that must be present.
	anyValue = "*"
)

// txnCall is a transaction on one group, or a single operation in the same form. Values are
// never empty and never repeat, so "" is an absent key and a value stands for its version.
type txnCall struct {
	compares map[int]string
	gets     []int
	writes   map[int]string
}

// changesNothing reports a call that would only widen the checker's search.
func (c txnCall) changesNothing(out txnOutcome) bool { return out.unknown && len(c.writes) == 0 }

type txnOutcome struct {
	unknown, failed bool
	values          []string
}

var stateSeed = maphash.MakeSeed()

var txnModel = porcupine.Model{
	Init: func() any { return [groupKeys]string{} },
	// Without this, calls that all overlap take the checker hours.
	Hash: func(state any) uint64 { return maphash.Comparable(stateSeed, state.([groupKeys]string)) },
	Step: func(before, input, output any) (bool, any) {
		state, call, out := before.([groupKeys]string), input.(txnCall), output.(txnOutcome)
		for key, want := range call.compares {
			if state[key] != want && (want != anyValue || state[key] == "") {
				return out.failed || out.unknown, state
			}
		}
		ok := !out.failed
		for i, value := range out.values {
			ok = ok && state[call.gets[i]] == value
		}
		for key, value := range call.writes {
			state[key] = value
		}
		return ok, state
	},
}

type txnGroup struct {
	name    string
	history []porcupine.Operation
	// seen holds what was last read of each key, for later compares.
	seen [groupKeys]kv.Result
}

func (g *txnGroup) key(i int) string { return fmt.Sprint(g.name, "/", i) }

// draw returns a call in the model's terms and in the store's.
func (g *txnGroup) draw(rand *rand.Rand, mergeable bool) (call txnCall, txn kv.Txn) {
	call = txnCall{compares: map[int]string{}, writes: map[int]string{}}
	readOnly := !mergeable && rand.IntN(4) == 0
	for _, i := range rand.Perm(groupKeys)[:1+rand.IntN(groupKeys)] {
		key, seen, dice := g.key(i), g.seen[i], rand.IntN(8)
		if mergeable {
			dice = max(dice, 4+rand.IntN(2))
		}
		if dice == 7 && seen.Version != 0 {
			call.compares[i], txn.If = anyValue, append(txn.If, kv.Compare{Key: key, If: kv.IfPresent})
		}
		if dice == 0 || dice == 1 {
			compare := kv.Compare{Key: key, If: kv.IfValue, Value: seen.Value}
			if seen.Version == 0 {
				compare.If = kv.IfAbsent
			} else if rand.IntN(2) == 0 {
				compare = kv.Compare{Key: key, If: kv.IfVersion, Version: seen.Version}
			}
			call.compares[i], txn.If = string(seen.Value), append(txn.If, compare)
		}
		if readOnly || dice == 2 || dice == 3 {
			call.gets, txn.Then = append(call.gets, i), append(txn.Then, kv.Op{Kind: kv.Get, Key: key})
		}
		switch value := fmt.Sprint(len(g.history), "/", i); {
		case readOnly || dice == 0 || dice == 2:
		case dice == 4:
			call.writes[i], txn.Then = "", append(txn.Then, kv.Op{Kind: kv.Remove, Key: key})
		default:
			call.writes[i], txn.Then = value, append(txn.Then, kv.Op{Kind: kv.Put, Key: key, Value: []byte(value)})
		}
	}
	return call, txn
}

// run makes a call and records it. A lone operation goes the plain way.
func (g *txnGroup) run(t *tasks, task keys.Task, call txnCall, txn kv.Txn) error {
	place := len(g.history)
	g.history = append(g.history, porcupine.Operation{Input: call, Output: txnOutcome{unknown: true}, Call: int64(t.Now()), Return: math.MaxInt64})
	var result kv.TxnResult
	var err error
	kind := "single operation"
	if len(txn.If) == 0 && len(txn.Then) == 1 {
		result.Results = make([]kv.Result, 1)
		if result.Results[0], err = task.Do(txn.Then[0]); errors.Is(err, kv.ErrNotFound) {
			err = nil
		}
	} else if len(call.compares) > 0 && t.Rand().IntN(3) == 0 {
		kind = "transaction after a hold"
		held := []string{txn.If[0].Key, g.key(t.Rand().IntN(groupKeys))}
		result, err = task.Hold(held, func() kv.Txn {
			_ = task.Sleep(pickOne(t.Rand(), 0, 0, 0, 0, 0, 0, 200*time.Millisecond, 3*time.Second))
			return txn
		})
	} else {
		kind = map[bool]string{true: "transaction that writes", false: "transaction that reads"}[len(call.writes) > 0]
		result, err = task.Transact(txn)
	}
	op := &g.history[place]
	switch {
	case errors.Is(err, kv.ErrUnknown):
		t.done["unknown"]++
	case errors.Is(err, kv.ErrCondition):
		t.done["failed compare"]++
		op.Output, op.Return = txnOutcome{failed: true}, int64(t.Now())
	case err != nil:
		t.done["not done"]++
		op.Input, op.Return = txnCall{}, op.Call
	default:
		t.done[kind]++
		var out txnOutcome
		for i, o := range txn.Then {
			if o.Kind == kv.Get {
				g.seen[call.gets[len(out.values)]] = result.Results[i]
				out.values = append(out.values, string(result.Results[i].Value))
			}
		}
		op.Output, op.Return = out, int64(t.Now())
	}
	return err
}

func (g *txnGroup) readAll(t *tasks, task keys.Task) error {
	var call txnCall
	var txn kv.Txn
	for i := range groupKeys {
		call.gets, txn.Then = append(call.gets, i), append(txn.Then, kv.Op{Key: g.key(i)})
	}
	return g.run(t, task, call, txn)
}

// transactions has callers on all peers contend for a few keys at a time.
func (t *tasks) transactions(period time.Duration) func() error {
	var groups []*txnGroup
	t.every(period, func(p *simring.Peer, task keys.Task) {
		if len(groups) == 0 || len(groups[len(groups)-1].history) >= groupCalls {
			groups = append(groups, &txnGroup{name: fmt.Sprint("group", len(groups))})
		}
		g := groups[len(groups)-1]
		burst := t.Rand().IntN(12) == 0
		one := func(task keys.Task) {
			// A peer that thaws starts all its bursts at once, which the checker could not follow.
			if len(g.history) >= groupCalls+burstCalls {
				return
			}
			call, txn := g.draw(t.Rand(), burst)
			_ = g.run(t, task, call, txn)
		}
		for i := 0; burst && i < burstCalls; i++ {
			t.schedulers[p].Go(one)
		}
		one(task)
	})
	return func() error {
		t.Run(20 * time.Second) // The last calls end, and what they left is finished.
		for _, g := range groups {
			if err := t.run(func(task keys.Task) error { return g.readAll(t, task) }); err != nil {
				return fmt.Errorf("the last read of %s: %w", g.name, err)
			}
			history := slices.DeleteFunc(slices.Clone(g.history), func(op porcupine.Operation) bool { return op.Input.(txnCall).changesNothing(op.Output.(txnOutcome)) })
			if !porcupine.CheckOperations(txnModel, history) {
				return fmt.Errorf("the history of %s is not strictly serializable:\n%s", g.name, g)
			}
		}
		return leftOfTransactions(t.AnyUp())
	}
}

func pickOne[T any](rand *rand.Rand, choices ...T) T { return choices[rand.IntN(len(choices))] }

func (g *txnGroup) String() (text string) {
	for _, op := range g.history {
		text += fmt.Sprintf("%v to %v: %+v %+v\n", time.Duration(op.Call), time.Duration(op.Return), op.Input, op.Output)
	}
	return text
}

func leftOfTransactions(p *simring.Peer) error {
	for _, table := range []wire.Table{wire.Intents, wire.Decisions} {
		for from, more := uint64(0), true; more; more = from != 0 {
			r := p.Do(wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: table, From: from})
			if r.Status != wire.OK || len(r.Items) > 0 {
				return fmt.Errorf("table %d still has %+v, with status %d", table, r.Items, r.Status)
			}
			from = r.Last + 1
		}
	}
	return nil
}

// withTasks lets the peers that start from now on run transactions, and finish those of others.
func withTasks(trial *simring.Trial, done map[string]int, meddle func(*wire.Op)) *tasks {
	t := &tasks{Trial: trial, schedulers: map[*simring.Peer]*simtask.Scheduler[keys.Task]{}, meddle: meddle, done: done}
	t.OnStart = t.equip
	return t
}

func (t *tasks) close() {
	for _, s := range t.schedulers {
		s.Close()
	}
}

func tryTransactions(trial *simring.Trial, done map[string]int, meddle func(*wire.Op)) error {
	t := withTasks(trial, done, meddle)
	defer t.close()
	t.Config.Arcs.Limits.ArcBytes *= 5
	t.Config.Arcs.ScrubEvery = time.Second
	t.Size = min(t.Size, 7)
	return t.Try(func(*simring.Trial) func() error {
		return t.transactions(pickOne(t.Rand(), 15*time.Millisecond, 50*time.Millisecond))
	})
}

func TestTransactionsUnderFaults(t *testing.T) {
	done, failed := map[string]int{}, 0
	for seed := *firstSeed; seed < *firstSeed+*txnSeeds && failed < 5; seed++ {
		if err := tryTransactions(simring.NewTrial(seed, losingData...), done, nil); err != nil {
			failed++
			t.Errorf("seed %d (replay with -run TransactionsUnderFaults -seed %d -txn-seeds 1): %v", seed, seed, err)
		}
	}
	t.Logf("%d seeds: %v", *txnSeeds, done)
	if *txnSeeds > 1 && done["transaction that writes"]*done["transaction that reads"]*done["transaction after a hold"]*done["failed compare"] == 0 {
		t.Error("some kind of transaction never ended, so it was not checked")
	}
}

func TestTransactionSearchCatchesPlantedBugs(t *testing.T) {
	writes := func(s wire.TxnStep) bool { return s.Action != wire.Hold }
	for name, plant := range map[string]func(*wire.Op){
		"a read beneath an intent": func(op *wire.Op) { op.Began = 1 },
		"a commit after an abort": func(op *wire.Op) {
			if op.Kind == wire.Abort { // It is recorded where no commit looks.
				op.Txn = &wire.Txn{ID: wire.TxnID{Position: op.From, Nonce: op.Txn.ID.Nonce + 1}}
			}
		},
		"no intent on a compared key": func(op *wire.Op) {
			compares := func(s wire.TxnStep) bool { return len(s.Checks) > 0 }
			if op.Kind == wire.Prepare && !slices.ContainsFunc(op.Txn.Steps, writes) && slices.ContainsFunc(op.Txn.Steps, compares) {
				op.Kind, op.Txn = wire.Commit, &wire.Txn{Steps: op.Txn.Steps}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			if !*planted {
				t.Skip("give -planted to search for it")
			}
			for seed := uint64(1); seed <= enoughSeeds; seed++ {
				err := tryTransactions(simring.NewTrial(seed, losingData...), map[string]int{}, plant)
				if err != nil && strings.Contains(err.Error(), "not strictly serializable") {
					t.Log("caught by seed", seed)
					return
				}
			}
			t.Fatal("no seed caught it")
		})
	}
}
