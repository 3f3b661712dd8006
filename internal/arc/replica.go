package arc

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

// replica is this peer's copy of one arc.
type replica struct {
	h *Host
	header
	machine *machine.Machine
	log     *journal.Log
	// members is the newest list known, which may be ahead of the log.
	members wire.Members

	node     *raft.RawNode // nil while paused, halted, retired or closed
	leader   uint64        // the leader's ID, or 0 if unknown
	lead     *leader       // nil unless this replica leads
	election election
	// settled is the leader's last word on the arc's health.
	settled bool
	// leadFromMidpoint asks for the voter nearest the midpoint to lead.
	leadFromMidpoint bool

	// pauses counts the commits that must be synced before it may run again.
	pauses int
	// mailbox holds the messages that came during a pause.
	mailbox []mail
	// unsavedMoves counts the changes of voters that are applied but not yet saved.
	unsavedMoves int
	// halted is why it cannot apply its next entry, or nil.
	halted error

	incoming   *incoming
	scrub      *scrub
	scrubbedAt time.Duration

	// awake says that it wants ticks. The next two say that it is in that list of the host.
	awake, scheduled, unsaved bool
	closed                    bool
}

func (r *replica) arc() wire.Arc { return r.desc.Arc }

// blank reports that the replica has had no data yet.
func (r *replica) blank() bool { return r.applied.Index == 0 }

// Applied implements journal.Replica.
func (r *replica) Applied() uint64 { return r.applied.Index }

// Running implements journal.Replica.
func (r *replica) Running() bool { return r.node != nil }

// now is the time by the voters' clocks.
func (r *replica) now() wire.Time { return r.h.health.Time(r.members) }

// start runs the replica from its header and its log, as a follower.
func (r *replica) start() {
	r.stop()
	r.log.Restart(r.applied)
	r.h.directory.Add(r.desc)
	if r.retired {
		r.announceGone()
		return
	}
	if r.halted != nil {
		return
	}
	var node *raft.RawNode
	err := catchPanic(func() (err error) {
		node, err = newNode(r)
		return err
	})
	if err != nil {
		r.halt(err)
		return
	}
	r.node = node
	r.election.seekLeader()
	r.schedule()
}

// stop takes the replica out of Raft until the next start.
func (r *replica) stop() {
	r.node, r.leader, r.settled = nil, 0, false
	r.resign()
	r.election.redirectParked()
}

// startOnceSaved keeps the replica out of Raft until its header is safe, so that it never
// votes or acknowledges as something that a crash could undo.
func (r *replica) startOnceSaved(then func()) {
	r.stop()
	r.pauses++
	r.h.state.saveHeader(r)
	r.h.state.commitAfterEvent(func() {
		r.pauses--
		if r.pauses > 0 || r.closed {
			return
		}
		r.start()
		if then != nil && r.node != nil {
			then()
		}
		mailbox := r.mailbox
		r.mailbox = nil
		for _, m := range mailbox {
			r.h.deliver(m.from, m.message)
		}
	})
}

// retire is for a replica whose own data is at fault. The leader will replace it.
func (r *replica) retire(cause error) {
	if !r.retired && !r.closed {
		r.h.config.Logger.Error("a replica retires, and will be copied again from the others", "arc", r.arc().String(), "cause", cause)
		r.giveUpVote()
	}
}

func (r *replica) giveUpVote() {
	if r.retired {
		return
	}
	r.retired = true
	r.h.emit(Retired, r.desc)
	r.startOnceSaved(nil)
}

// halt is for a fault that the other replicas may share, such as a bug or an entry of a
// later release. The replica keeps its vote and its data, and does nothing until the peer
// restarts or the cause has passed. If each retired, one bad entry would cost the arc.
func (r *replica) halt(cause error) {
	r.h.config.Logger.Error("a replica has stopped, and has lost nothing: "+remedy(cause), "arc", r.arc().String(), "cause", cause)
	r.halted = cause
	r.stop()
}

var errPanic = errors.New("a bug")

// permanent reports that this run of this program will meet the same fault again.
func permanent(cause error) bool {
	return errors.Is(cause, machine.ErrUnsupported) || errors.Is(cause, errPanic)
}

func remedy(cause error) string {
	switch {
	case errors.Is(cause, machine.ErrUnsupported):
		return "upgrade this peer to the release that the others run"
	case errors.Is(cause, errPanic):
		return "restart this peer, and report the cause in its log"
	}
	return "it tries again each second; check this peer's disk and its limit of open files"
}

// catchPanic is only for code that leaves nothing half done in the state. Anywhere else a
// panic must end the process, before a commit can save its damage.
func catchPanic(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, p, debug.Stack())
		}
	}()
	return f()
}

// wake asks for ticks, until the replica has nothing to wait for.
func (r *replica) wake() {
	if !r.awake && r.lead != nil {
		r.lead.excuseSilence()
	}
	r.awake = true
	r.h.ticker.Wake()
}

func (r *replica) tick() {
	switch {
	case !r.awake:
		return
	case r.lead != nil:
		r.awake = r.lead.tick()
	default:
		r.awake = r.node != nil && r.election.tick()
	}
	if r.awake {
		r.h.ticker.Wake()
	}
}
