package machine_test

import (
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var txnKinds = map[string]kv.Kind{
	"prepare": wire.Prepare, "commit": wire.Commit, "resolve": wire.Resolve,
	"keep-alive": wire.KeepAlive, "abort": wire.Abort, "forget": wire.Forget,
}

var actions = map[string]wire.Action{"hold": wire.Hold, "put": wire.Write, "remove": wire.Delete}

// txnStep runs a command such as "prepare 1 no-wait: put a 1 if-absent, hold b".
func (s *script) txnStep(command string) {
	head, steps, hasSteps := strings.Cut(command, ":")
	words := strings.Fields(head)
	id := wire.TxnID{Nonce: number(words[1])}
	op := wire.Op{Op: kv.Op{Kind: txnKinds[words[0]]}, Txn: &wire.Txn{ID: id, Finished: []wire.TxnID{id}}}
	for _, word := range words[2:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "no-wait":
			op.Txn.NoWait = true
		case "across-arcs":
			op.Txn.Spans = []wire.Span{{}}
		case "committed":
			op.Txn.Committed = true
		case "since":
			op.Txn.Since = kv.Version(number(value))
		case "if-version":
			op.Version = kv.Version(number(value))
		}
	}
	for step := range strings.SplitSeq(steps, ",") {
		if !hasSteps {
			break
		}
		words := strings.Fields(step)
		o := parseOp(append([]string{"put"}, words[1:]...))
		op.Txn.Steps = append(op.Txn.Steps, wire.TxnStep{
			Key: o.Key, Action: actions[words[0]], Value: o.Value, TTL: o.TTL, Checks: []wire.Check{{If: o.If, Version: o.Version}},
		})
	}
	s.apply(wire.Batch{Commands: []wire.Command{{Op: op}}})
}
