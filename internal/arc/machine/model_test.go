package machine_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// model is what a machine should hold, written as plainly as can be.
type model struct {
	records map[string]modelRecord
	version kv.Version
}

type modelRecord struct {
	value   string
	version kv.Version
	expires wire.Millis
}

func (m *model) expire(key string, now wire.Time) {
	if r := m.records[key]; r.expires != 0 && r.expires <= now.Earlier {
		m.version++
		delete(m.records, key)
	}
}

func (m *model) write(op kv.Op, now wire.Time) (o machine.Outcome) {
	m.expire(op.Key, now)
	old, exists := m.records[op.Key]
	if op.If == kv.IfAbsent && exists || op.If == kv.IfPresent && !exists || op.If == kv.IfVersion && (!exists || old.version != op.Version) {
		return machine.Outcome{Status: wire.ConditionFailed, Version: old.version}
	}
	next := modelRecord{value: string(op.Value)}
	if op.TTL > 0 {
		next.expires = now.Later + wire.Millis(op.TTL.Milliseconds())
	}
	switch op.Kind {
	case wire.Expire:
		return o
	case kv.Remove:
		if exists {
			m.version++
		}
		delete(m.records, op.Key)
		return machine.Outcome{Existed: exists, Version: m.version}
	case kv.Touch:
		if !exists {
			return machine.Outcome{Status: wire.NotFound}
		}
		next.value = old.value
	case kv.Add:
		n, err := strconv.ParseInt(old.value, 10, 64)
		if exists && err != nil {
			return machine.Outcome{Status: wire.NotNumber}
		}
		o.Number = n + op.Delta
		next.value = fmt.Sprint(o.Number)
	}
	if op.KeepTTL || op.Kind == kv.Add && exists {
		next.expires = old.expires
	}
	m.version++
	next.version, o.Version = m.version, m.version
	m.records[op.Key] = next
	return o
}

var modelKeys = strings.Fields("a b c d e f g h")

func drawOp(t *rapid.T, m *model) kv.Op {
	op := kv.Op{
		Kind: rapid.SampledFrom([]kv.Kind{kv.Put, kv.Put, kv.Remove, kv.Add, kv.Touch}).Draw(t, "kind"),
		Key:  rapid.SampledFrom(modelKeys).Draw(t, "key"),
		If:   rapid.SampledFrom([]kv.Condition{kv.Always, kv.Always, kv.IfAbsent, kv.IfPresent, kv.IfVersion}).Draw(t, "if"),
		TTL:  time.Duration(rapid.IntRange(0, 3).Draw(t, "ttl")) * time.Second, Delta: rapid.Int64Range(-9, 9).Draw(t, "delta"),
	}
	op.Version = m.records[op.Key].version + kv.Version(rapid.IntRange(0, 1).Draw(t, "off"))
	if op.Kind == kv.Put {
		op.Value = []byte(rapid.SampledFrom([]string{"", "7", "text", strings.Repeat("x", 200), strings.Repeat("y", 3*store.SmallSize)}).Draw(t, "value"))
		op.KeepTTL = op.TTL == 0 && rapid.Bool().Draw(t, "keep")
	}
	return op
}

// pair is a machine and its model.
type pair struct {
	model
	store   *memory
	config  machine.Config
	machine *machine.Machine
	index   uint64
	now     wire.Time
}

func (p *pair) holds(key string) bool {
	return p.machine.Region().Arc.Contains(wire.Position(wire.Users, key))
}

func (p *pair) drawCommands(t *rapid.T) (commands []wire.Command) {
	for range rapid.IntRange(1, 5).Draw(t, "commands") {
		if op := (wire.Op{Op: drawOp(t, &p.model)}); p.holds(op.Key) {
			stamp := wire.Stamp{Session: 1, Slot: uint16(len(commands)), Seq: p.index + 1, Since: p.index}
			commands = append(commands, wire.Command{Stamp: stamp, Position: op.Position(), Op: op})
		}
	}
	return commands
}

func (p *pair) tryApply(commands []wire.Command) ([]machine.Outcome, error) {
	changes, err := p.machine.Apply(&machine.Entry{Index: p.index + 1, Batch: wire.Batch{Time: p.now, Commands: commands}})
	if err != nil {
		return nil, err
	}
	p.index++
	return changes.Commit().Outcomes, nil
}

func (p *pair) apply(t *rapid.T, commands []wire.Command) []machine.Outcome {
	outcomes := sure(p.tryApply(commands))
	for i, cmd := range commands {
		if want := p.write(cmd.Op.Op, p.now); outcomes[i] != want {
			t.Fatalf("%+v gave %+v, not %+v", cmd.Op.Op, outcomes[i], want)
		}
	}
	return outcomes
}

func (p *pair) check(t *rapid.T) {
	var size machine.Size
	for _, key := range slices.DeleteFunc(slices.Clone(modelKeys), func(key string) bool { return !p.holds(key) }) {
		// At time 0 nothing has expired, so this shows the records as they are.
		op := wire.Op{Op: kv.Op{Key: key}}
		reading := sure(p.machine.Read(&op, op.Position(), wire.Time{}))
		if reading.Slow != nil {
			reading = run(reading.Slow())
		}
		r := reading.Result
		want, exists := p.records[key]
		if got := (modelRecord{string(r.Value), r.Version, wire.Millis(r.TTL.Milliseconds())}); got != want {
			t.Fatalf("%s is %+v, not %+v", key, got, want)
		}
		if exists {
			size.Records++
			size.Bytes += int64(len(key) + len(want.value))
		}
	}
	if got := p.machine.Header().Size; !got.Estimated && got != size {
		t.Fatalf("the size is %+v, not %+v", got, size)
	}
}

func (p *pair) sweep(t *rapid.T) {
	for passes := 0; p.machine.SweepDue(p.now); passes++ {
		if passes > 2 {
			t.Fatal("the sweep finds no end")
		}
		p.apply(t, run(p.machine.Sweep(p.now)))
	}
	for key, r := range p.records {
		if p.holds(key) && r.expires != 0 && r.expires <= p.now.Earlier {
			t.Fatalf("the sweep has left %s", key)
		}
	}
}

func TestMachineAgreesWithAPlainModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &pair{model: model{map[string]modelRecord{}, 1}, store: newMemory(), now: wire.Time{Earlier: 1, Later: 500}}
		p.config = machine.Config{Store: p.store, Supports: machine.Latest, Retries: 8, PageBytes: 100}
		p.machine = machine.Found(&p.config, wire.Arc{}, 1, 0)
		t.Repeat(map[string]func(*rapid.T){
			"":      p.check,
			"sweep": p.sweep,
			"write": func(t *rapid.T) { p.apply(t, p.drawCommands(t)) },
			"write twice": func(t *rapid.T) {
				commands := p.drawCommands(t)
				first := p.apply(t, commands)
				if again := sure(p.tryApply(commands)); !slices.Equal(first, again) {
					t.Fatalf("%+v was repeated as %+v", first, again)
				}
			},
			"write after a failure": func(t *rapid.T) {
				commands := p.drawCommands(t)
				if _, err := p.tryApply(append(slices.Clip(commands), wire.Command{Op: wire.Op{Op: kv.Op{Kind: 99}}})); err == nil {
					t.Fatal("an unknown command was applied")
				}
				p.apply(t, commands)
			},
			"write during a count": func(t *rapid.T) {
				job := p.machine.Measure()
				p.apply(t, p.drawCommands(t))
				if run(job).Estimated {
					t.Fatal("the size is still a guess")
				}
			},
			"wait": func(t *rapid.T) {
				d := wire.Millis(rapid.IntRange(1, 2000).Draw(t, "ms"))
				p.now = wire.Time{Earlier: p.now.Earlier + d, Later: p.now.Later + d}
			},
			"snapshot": func(t *rapid.T) {
				sum := run(p.machine.Checksum())
				p.machine = sure(copyOf(p.machine, &p.config))
				if run(p.machine.Checksum()) != sum {
					t.Fatal("the copy has another checksum")
				}
			},
			"restart": func(t *rapid.T) {
				retries := codec.Append(nil, p.machine.Retries())
				p.machine = machine.New(&p.config, p.machine.Region().Arc, p.machine.Header())
				if err := codec.Decode(retries, p.machine.Retries()); err != nil {
					t.Fatal(err)
				}
			},
			"split": func(t *rapid.T) {
				if p.machine.Region().Arc.Bits == 0 {
					p.machine = p.machine.Split()[rapid.IntRange(0, 1).Draw(t, "half")]
				}
			},
		})
	})
}
