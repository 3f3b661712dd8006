package machine_test

import (
	"strings"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var lockKinds = map[string]kv.Kind{
	"take": wire.TakeLock, "queue": wire.QueueForLock, "renew": wire.RenewLock, "release": wire.ReleaseLock,
	"read": wire.ReadLock, "await": wire.AwaitLock, "plain-put": kv.Put, "plain-remove": kv.Remove,
}

var leaseKinds = map[string]kv.Kind{
	"grant": wire.GrantLease, "renew": wire.RenewLease, "join": wire.JoinLease, "revoke": wire.RevokeLease, "drop": wire.DropLease,
	"put": kv.Put, "remove": wire.RemoveLeased, "confirm": wire.ConfirmBinding,
}

// lockStep runs a command such as "lock queue ann ttl=5s", always on the lock "job".
func (s *script) lockStep(words []string) {
	op := parseOp(append([]string{"put", "job"}, words[2:]...))
	op.Kind, op.Table = lockKinds[words[1]], wire.Locks
	if op.OfLeases() {
		op.Value = codec.Append(nil, &wire.Contender{Holder: string(op.Value)})
	}
	if op.Kind == wire.AwaitLock && sure(s.machine.Read(&op, op.Position(), s.now)).Next != nil {
		s.say("waits for its turn")
		return
	}
	s.leaseOp(op)
}

// leaseStep runs a command such as "lease grant web ttl=5s" or "lease put a 1 web@2".
func (s *script) leaseStep(words []string) {
	var binding *wire.LeaseID
	if name, granted, ok := strings.Cut(words[len(words)-1], "@"); ok {
		binding, words = &wire.LeaseID{Name: name, Granted: kv.Version(number(granted))}, words[:len(words)-1]
	}
	op := parseOp(append([]string{"put"}, words[2:]...))
	op.Kind, op.Binding = leaseKinds[words[1]], binding
	switch {
	case op.Kind == wire.ConfirmBinding:
		op.Table = wire.Bindings
	case binding == nil:
		op.Table = wire.Leases
	}
	s.leaseOp(op)
}

func (s *script) leaseOp(op wire.Op) {
	switch {
	case !machine.Valid(&op):
		s.say("invalid")
	case op.Writes():
		s.apply(wire.Batch{Commands: []wire.Command{{Position: op.Position(), Op: op}}})
	default:
		s.read(&op)
	}
}

func (s *script) sayUnsettled(work []wire.Unsettled) {
	for _, w := range work {
		if w.Key == "" {
			s.say("the keys of %s@%d must go", w.Lease.Name, w.Lease.Granted)
		} else {
			s.say("%s, bound at %d, must be checked against %s@%d", w.Key, w.Made, w.Lease.Name, w.Lease.Granted)
		}
	}
}
