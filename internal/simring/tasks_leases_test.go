package simring_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const leasedPrefix = "leased/"

// leaseSearch has owners grant leases, put keys, renew, and revoke or abandon them, while other
// peers put keys that race with the end of a lease.
type leaseSearch struct {
	*tasks
	names []string
	keys  int
	// kept holds the keys that were put again without a lease: true if that was acknowledged.
	kept map[string]bool
}

func (t *tasks) leases() func() error {
	s := &leaseSearch{tasks: t, kept: map[string]bool{}}
	t.every(1500*time.Millisecond, func(_ *simring.Peer, task keys.Task) { s.own(task) })
	return s.check
}

// put writes a new key in one of the three ways, and returns it if that was acknowledged.
func (s *leaseSearch) put(task keys.Task, lease string) (key string, ok bool) {
	s.keys++
	op := kv.Op{Kind: kv.Put, Key: fmt.Sprint(leasedPrefix, s.keys), Value: []byte("v"), Lease: lease}
	var err error
	switch s.Rand().IntN(5) {
	case 0:
		op.Value = make([]byte, chunkSize+1)
		_, err = task.Do(op)
	case 1:
		_, err = task.Transact(kv.Txn{If: []kv.Compare{{Key: op.Key + "x", If: kv.IfAbsent}}, Then: []kv.Op{op}})
	default:
		_, err = task.Do(op)
	}
	return op.Key, err == nil
}

func (s *leaseSearch) own(task keys.Task) {
	name := fmt.Sprint("lease", len(s.names))
	s.names = append(s.names, name)
	until := s.Now() + trusted
	if task.GrantLease(name, kv.MinLease) != nil {
		return
	}
	key, stored := s.put(task, name)
	// The key of a put that races with the lease's end goes a moment later.
	raced := s.Now() >= until || s.ClockError() != 0
	if other, ok := s.put(task, name); ok {
		s.kept[other] = false
		_, err := task.Do(kv.Op{Kind: kv.Put, Key: other})
		s.kept[other] = err == nil
	}
	stat := kv.Op{Kind: kv.Stat, Key: key}
	for range s.Rand().IntN(5) {
		_ = task.Sleep(kv.MinLease * 2 / 5) // If the peer has crashed, all that follows fails.
		asked := s.Now()
		if task.RenewLease(name) == nil {
			until = asked + trusted
		}
		if _, err := task.Do(stat); stored && errors.Is(err, kv.ErrNotFound) && s.Now() < until && s.ClockError() == 0 {
			s.failf("%s went before its lease ended", key)
		}
	}
	if p := s.AnyUp(); p != nil {
		s.schedulers[p].Go(func(task keys.Task) { s.put(task, name) })
	}
	if s.Rand().IntN(3) == 0 || task.RevokeLease(name) != nil || !stored || raced {
		return
	}
	s.done["revoked key"]++
	if _, err := task.Do(stat); err == nil {
		s.failf("%s outlived the revocation of its lease", key)
	}
}

func (s *leaseSearch) check() (err error) {
	// The last owner may still be at work.
	for range 15 {
		err = cmp.Or(s.run(s.endAll), s.run(s.checkKeys), s.checkTables())
		if err == nil {
			break
		}
		s.Run(2 * time.Second)
	}
	return err
}

// endAll ends the leases whose end a wrong clock may have put off for hours.
func (s *leaseSearch) endAll(task keys.Task) (err error) {
	if s.ClockError() == 0 {
		return nil
	}
	for _, name := range s.names {
		err = cmp.Or(err, task.RevokeLease(name))
	}
	return cmp.Or(err, task.SweepLeased(0, math.MaxUint64))
}

func (s *leaseSearch) checkKeys(task keys.Task) error {
	found := map[string]bool{}
	for entry, err := range task.List(leasedPrefix) {
		if err != nil {
			return err
		}
		if _, kept := s.kept[entry.Key]; !kept {
			return fmt.Errorf("%s outlived its lease", entry.Key)
		}
		found[entry.Key] = true
	}
	for key, acknowledged := range s.kept {
		if acknowledged && !found[key] {
			return fmt.Errorf("%s went with a lease that it had left", key)
		}
	}
	return nil
}

func (s *leaseSearch) checkTables() error {
	tables := []wire.Table{wire.Leases, wire.Bindings}
	if s.ClockError() == 0 {
		tables = append(tables, wire.Queues)
	}
	for _, table := range tables {
		if left := namesIn(s.AnyUp(), table); left != "" {
			return fmt.Errorf("table %d still has %s", table, left)
		}
	}
	return nil
}

// namesIn returns the keys in a table, as one text.
func namesIn(p *simring.Peer, table wire.Table) string {
	var names []string
	for from, more := uint64(0), true; more; {
		r := p.Do(wire.Op{Op: kv.Op{Kind: wire.Scan}, Table: table, From: from})
		if r.Status != wire.OK {
			return fmt.Sprint("a part that answers with status ", r.Status)
		}
		for _, item := range r.Items {
			names = append(names, item.Key)
		}
		from, more = r.Last+1, r.Last != math.MaxUint64
	}
	return strings.Join(names, " ")
}
