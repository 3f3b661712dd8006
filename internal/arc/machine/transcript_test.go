package machine_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

var update = flag.Bool("update", false, "rewrite the transcripts' answers; then read the difference")

// A transcript has comments that start with #, commands that start with >, and under each
// command its answer. testdata/README.md lists the commands.
func TestTranscripts(t *testing.T) {
	paths := sure(filepath.Glob("testdata/*.txt"))
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := strings.ReplaceAll(string(sure(os.ReadFile(path))), "\r\n", "\n")
			var got strings.Builder
			s := newScript(&got)
			for line := range strings.Lines(want) {
				if strings.ContainsAny(line[:1], "#>\n") {
					got.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, "> "); ok {
					s.do(strings.TrimSpace(command))
				}
			}
			if *update {
				if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got.String() != want {
				t.Errorf("the answers have changed:\n%s", &got)
			}
		})
	}
}

// script is one replica, and the part of a leader that drives it.
type script struct {
	out      io.Writer
	store    *memory
	config   machine.Config
	machine  *machine.Machine
	index    uint64
	now      wire.Time
	onlyCopy bool
}

func newScript(out io.Writer) *script {
	s := &script{out: out, store: newMemory(), now: wire.Time{Earlier: 1000, Later: 1000}}
	s.config = machine.Config{Store: s.store, Supports: machine.Latest, Retries: 4, PageBytes: 1 << 20}
	s.machine = machine.Found(&s.config, wire.Arc{}, 1, 0)
	return s
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func number(word string) uint64 { return sure(strconv.ParseUint(word, 10, 64)) }

func millis(word string) wire.Millis {
	return wire.Millis(sure(time.ParseDuration(word)).Milliseconds())
}

func (s *script) do(command string) {
	defer func() {
		if cause := recover(); cause != nil {
			s.say("panic: %v", cause)
		}
	}()
	switch words := strings.Fields(command); words[0] {
	case "get", "stat", "scan", "poll":
		op := parseOp(words)
		s.read(&op)
	case "prepare", "commit", "resolve", "keep-alive", "abort", "forget":
		s.txnStep(command)
	case "lock":
		s.lockStep(words)
	case "lease":
		s.leaseStep(words)
	case "wait":
		s.now = wire.Time{Earlier: s.now.Earlier + millis(words[1]), Later: s.now.Later + millis(words[1])}
	case "clocks-differ":
		s.now.Later = s.now.Earlier + millis(words[1])
	case "sweep":
		s.sweep()
	case "size":
		s.say("%+v", s.machine.Header().Size)
	case "measure":
		s.say("%+v", run(s.machine.Measure()))
	case "trim-history":
		s.machine.TrimHistory(0)
	case "trim-archive":
		for _, old := range run(s.machine.TrimArchive(int64(number(words[1])))) {
			s.machine.DeleteArchived(old)
		}
	case "lapse":
		s.apply(wire.Batch{Commands: s.machine.Lapse(func(i machine.Interest) bool { return i.Key == words[1] })})
	case "found":
		s.config.Supports = wire.Level(number(words[1]))
		s.machine = machine.Found(&s.config, wire.Arc{}, 1, 0)
	case "supports":
		s.config.Supports = wire.Level(number(words[1]))
	case "raise":
		s.apply(wire.Batch{Level: wire.Level(number(words[1]))})
		s.say("the arc is at level %d", s.machine.Header().Level)
	case "split":
		s.machine = s.machine.Split()[number(words[1])]
	case "snapshot":
		s.machine = sure(copyOf(s.machine, &s.config))
	case "renumber":
		s.machine.Renumber(kv.Version(number(words[1])), 0)
	case "revive":
		s.machine = s.machine.Revive(s.machine.Region().Arc, uint32(number(words[1])))
	case "only-copy":
		s.onlyCopy = true
	case "damage":
		s.store.faults[words[1]] = func() error { return store.ErrDamaged }
	case "bug":
		s.store.faults[words[1]] = func() error { panic("a bug") }
	case "repair":
		clear(s.store.faults)
	default:
		var batch wire.Batch
		for write := range strings.SplitSeq(command, ";") {
			batch.Commands = append(batch.Commands, parseCommand(strings.Fields(write)))
		}
		s.apply(batch)
	}
}

var kinds = map[string]kv.Kind{
	"get": kv.Get, "stat": kv.Stat, "put": kv.Put, "remove": kv.Remove, "add": kv.Add, "touch": kv.Touch,
	"scan": wire.Scan, "poll": wire.Poll, "open": kv.Put, "frobnicate": 99,
}

// uploadID lies at position 0, and so in every arc that starts there.
func uploadID(name string) string { return fmt.Sprintf("%8s%16s", make([]byte, 8), name) }

func parseOp(words []string) (op wire.Op) {
	kind, known := kinds[words[0]]
	if !known {
		panic("no command " + words[0])
	}
	op.Kind = kind
	op.Key = strings.TrimSuffix(words[1], "*")
	if kind == wire.Poll {
		set := wire.Patterns{{Key: op.Key, Prefix: op.Key != words[1]}}
		op.Watch = &wire.Watch{Report: set, Follow: set}
	}
	if name, ok := strings.CutPrefix(op.Key, "upload:"); ok {
		op.Table, op.Key = wire.Uploads, uploadID(name)
	}
	if words[0] == "open" {
		op.Value = []byte{wire.UploadOpen}
	}
	for _, word := range words[2:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "ttl":
			op.TTL = sure(time.ParseDuration(value))
		case "by":
			op.Delta = sure(strconv.ParseInt(value, 10, 64))
		case "if-absent":
			op.If = kv.IfAbsent
		case "if-present":
			op.If = kv.IfPresent
		case "if-version":
			op.If, op.Version = kv.IfVersion, kv.Version(number(value))
		case "since":
			op.Version = kv.Version(number(value))
		case "limit":
			op.Limit = uint32(number(value))
		case "keep-ttl":
			op.KeepTTL = true
		case "stale":
			op.Stale = true
		case "manifest":
			op.Manifest, op.Value = true, []byte(uploadID(value))
		case "stamp":
		default:
			op.Value = []byte(word)
		}
	}
	return op
}

func parseCommand(words []string) wire.Command {
	cmd := wire.Command{Op: parseOp(words)}
	cmd.Position = cmd.Op.Position()
	if stamp, ok := strings.CutPrefix(words[len(words)-1], "stamp="); ok {
		cmd.Stamp.Session = 1
		sure(fmt.Sscanf(stamp, "%d/%d/%d", &cmd.Stamp.Slot, &cmd.Stamp.Seq, &cmd.Stamp.Since))
	}
	return cmd
}

var statuses = map[wire.Status]string{
	wire.OK: "ok", wire.NotFound: "not found", wire.ConditionFailed: "condition failed", wire.NotNumber: "not a number",
	wire.Overflow: "overflow", wire.UploadGone: "upload gone", wire.Invalid: "invalid", wire.Damaged: "damaged", wire.TooNew: "too new",
	wire.Blocked: "blocked", wire.Conflict: "conflict", wire.Straddles: "straddles arcs", wire.Aborted: "aborted",
}

// details leaves out what is zero.
func details(pairs ...any) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		if value := fmt.Sprint(pair[1]); !reflect.ValueOf(pair[1]).IsZero() {
			text += fmt.Sprintf(" %s=%s", pair[0], strings.Trim(value, " \x00"))
		}
	}
	return text
}

func (s *script) apply(batch wire.Batch) {
	batch.Time = s.now
	changes, err := s.machine.Apply(&machine.Entry{Index: s.index + 1, Batch: batch, OnlyCopy: s.onlyCopy})
	if err != nil {
		s.say("the replica stops: %v", err)
		return
	}
	s.index++
	effects := changes.Commit()
	for i, o := range effects.Outcomes {
		switch op := batch.Commands[i].Op; {
		case op.Kind == wire.Expire:
			s.say("committed the expiry of %s", strings.Trim(op.Key, " \x00"))
		case op.Kind == wire.Follow:
			s.say("committed that %+v is followed", op.Watch.Follow[0])
		case op.Kind == wire.Abort:
			s.say("it is %s", []string{"pending", "committed", "aborted"}[o.Number])
		case o.Forgotten:
			s.say("too old to tell")
		default:
			s.say("%s%s", statuses[o.Status], details("version", o.Version, "existed", o.Existed, "sum", o.Number))
		}
	}
	s.sayUnsettled(effects.Unsettled)
	for _, id := range effects.EndedUploads {
		s.say("the chunks of %s may go", strings.Trim(id, " \x00"))
	}
}

func (s *script) sweep() {
	if s.machine.SweepDue(s.now) {
		if commands := run(s.machine.Sweep(s.now)); len(commands) > 0 {
			s.apply(wire.Batch{Commands: commands})
			return
		}
	}
	s.say("nothing is due")
}

func (s *script) read(op *wire.Op) {
	reading, err := s.machine.Read(op, op.Position(), s.now)
	if err != nil {
		s.say("error: %v", err)
		return
	}
	if reading.Slow != nil {
		reading = run(reading.Slow())
	}
	if len(reading.First) > 0 {
		s.apply(wire.Batch{Commands: reading.First})
	}
	r := reading.Result
	switch {
	case reading.Again:
		s.read(op)
		return
	case reading.Next != nil && r.Status == wire.Blocked:
		s.say("waits for a transaction")
		return
	case op.Table == wire.Uploads && r.Status == wire.OK:
		r.Value = []byte([]string{"open", "committed", "superseded"}[r.Value[0]])
	}
	s.say("%s%s", statuses[r.Status], details("value", string(r.Value), "version", r.Version, "size", r.Size, "ttl", r.TTL,
		"manifest", r.Manifest, "gap", r.Gap, "more", op.Kind == wire.Scan && r.Last != s.machine.Region().Arc.Last()))
	for _, item := range r.Items {
		change := []string{"", "removed", "expired"}[item.Change]
		s.say("  %s%s", item.Key, details("value", string(item.Value), "version", item.Version, "change", change))
	}
}
