package simring_test

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const accounts = 4

// moments checks that each export is one moment. Accounts start absent, so they add up to
// nothing. A step is a plain put of a key of its own.
type moments struct {
	*tasks
	// calls is how many transfers, and how many steps, go with each export.
	calls int
	steps []*step
}

type step struct {
	key string
	// acked is 0 until it is.
	began, acked time.Duration
}

func recordsOf(file []byte) (map[string]string, error) {
	records := map[string]string{}
	return records, keys.ReadFile(bytes.NewReader(file), func(key string, value io.Reader) error {
		if _, seen := records[key]; seen {
			return fmt.Errorf("it has %s twice", key)
		}
		data, err := io.ReadAll(value)
		records[key] = string(data)
		return err
	})
}

func account(i int) string { return fmt.Sprint("account/", i) }

// transfer removes an account that it empties.
func (m *moments) transfer(task keys.Task) error {
	var txn kv.Txn
	for n, i := range m.Rand().Perm(accounts)[:2] {
		r, _ := task.Do(kv.Op{Key: account(i)}) // After any failure, the compare judges.
		compare := kv.Compare{Key: account(i), If: kv.IfVersion, Version: r.Version}
		if r.Version == 0 {
			compare.If = kv.IfAbsent
		}
		balance, _ := strconv.Atoi(string(r.Value))
		balance += 2*n - 1
		write := kv.Op{Kind: kv.Put, Key: account(i), Value: []byte(strconv.Itoa(balance))}
		if balance == 0 {
			write = kv.Op{Kind: kv.Remove, Key: account(i)}
		}
		txn.If, txn.Then = append(txn.If, compare), append(txn.Then, write)
	}
	_, err := task.Transact(txn)
	return err
}

func (m *moments) step(task keys.Task) error {
	s := &step{key: fmt.Sprint("step/", len(m.steps)), began: m.Now()}
	m.steps = append(m.steps, s)
	_, err := task.Do(kv.Op{Kind: kv.Put, Key: s.key})
	if err == nil {
		s.acked = m.Now()
	}
	return err
}

// stir makes some calls in a row on any peer, so that they meet an export's two rounds.
func (m *moments) stir(kind string, call func(keys.Task) error) {
	m.schedulers[m.AnyUp()].Go(func(task keys.Task) {
		for i := 0; i < m.calls && call(task) == nil; i++ {
			m.done[kind]++
		}
	})
}

// export returns a file that has been checked, or nil.
func (m *moments) export(task keys.Task) []byte {
	m.stir("transfer", m.transfer)
	m.stir("step", m.step)
	_ = task.Sleep(time.Duration(m.Rand().Int64N(int64(4*m.Sync + time.Millisecond))))
	var file bytes.Buffer
	began := m.Now()
	_, err := task.Export(&file)
	records, refusal := recordsOf(file.Bytes())
	if (err == nil) != (refusal == nil) {
		m.failf("an export ended with %v, and its check with %v", err, refusal)
	}
	if err != nil {
		m.done["failed export"]++
		return nil
	}
	m.check(records, began)
	m.done["export"]++
	return file.Bytes()
}

func (m *moments) check(records map[string]string, began time.Duration) {
	sum := 0
	for i := range accounts {
		balance, _ := strconv.Atoi(records[account(i)])
		sum += balance
	}
	if sum != 0 {
		m.failf("an export has torn a transfer: the accounts add up to %d", sum)
	}
	// The moment is after the export began, and after each step that it has began.
	earliest := began
	for _, s := range m.steps {
		if _, has := records[s.key]; has {
			earliest = max(earliest, s.began)
		}
	}
	for _, s := range m.steps {
		if _, has := records[s.key]; !has && s.acked != 0 && s.acked <= earliest {
			m.failf("an export lacks %s, which was acknowledged at %v, but is of %v or later", s.key, s.acked, earliest)
		}
	}
}

func TestExportSearchCatchesPlantedBugs(t *testing.T) {
	for symptom, plant := range map[string]func(*wire.Op){
		"has torn a transfer": func(op *wire.Op) {
			if op.Kind == wire.PinnedScan && op.Table == wire.Decisions {
				op.Table = wire.System // No intent counts as committed.
			}
		},
		"an export lacks": func(op *wire.Op) {
			if op.Kind == wire.PinnedScan && op.Table == wire.Users {
				op.Kind, op.Pin, op.Peer, op.Stale = wire.Scan, nil, guid.ID{}, false
			}
		},
	} {
		r := txnRing(t, 3, plant)
		m := &moments{tasks: r, calls: 20}
		for i := 0; i < 200 && (r.wrong == nil || !strings.Contains(r.wrong.Error(), symptom)); i++ {
			r.wrong = nil
			must(t, r.run(func(task keys.Task) error { m.export(task); return nil }))
		}
		if r.wrong == nil || !strings.Contains(r.wrong.Error(), symptom) {
			t.Errorf("no export failed with %q", symptom)
		}
	}
}

// exports checks some exports under the faults, and shows each to use.
func (t *tasks) exports(use func(file []byte)) {
	m := &moments{tasks: t, calls: 4}
	t.every(3*time.Second, func(_ *simring.Peer, task keys.Task) {
		if file := m.export(task); file != nil {
			use(file)
		}
	})
}
