package arc

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// trimPage bounds the archived changes that are deleted in one event.
	trimPage = 1024
	// maxRecalledBytes bounds what stays in memory of the archives that are being read.
	maxRecalledBytes = 64 << 20
)

// watches is all that a host does for watches: see subscribe.go for the watching peer,
// and publish.go for the leader's.
type watches struct {
	subscriber subscriber
	publisher  publisher
	trimming   bool
}

func newWatches(h *Host) watches {
	return watches{subscriber: newSubscriber(h), publisher: publisher{h: h, held: map[subscriptionID]*subscription{}}}
}

// sendWatch sends a message of watches, which may be for this peer itself.
func (h *Host) sendWatch(to guid.ID, m wire.Message) {
	if to == h.self {
		h.receiveWatch(to, m)
	} else {
		h.env.Send(to, m)
	}
}

func (h *Host) receiveWatch(from guid.ID, message any) {
	switch m := message.(type) {
	case *wire.News:
		h.subscriber.receiveNews(m)
	case *wire.Renewed:
		h.subscriber.receiveRenewed(from, m)
	case *wire.Subscribe:
		h.publisher.subscribe(from, m)
	case *wire.Leading:
		if h.serving() {
			h.checkClaim(from, m)
		}
	case *wire.Renew:
		if !h.stalled() {
			h.publisher.renew(from, m)
		}
	}
}

func (h *Host) watchRound() {
	h.subscriber.round()
	h.publisher.round()
	h.trimNext()
	room := maxRecalledBytes
	for _, r := range h.replicas {
		room -= r.machine.TrimRecalled(room)
	}
}

// interests tells when a leader may stop following keys. It goes by its own timer, and
// a new leader starts afresh, so no clock can cut a history short.
type interests struct {
	usedAt   map[machine.Interest]time.Duration
	reviewAt time.Duration
	// lapsing says that an Unfollow is on its way. No watch may rely on its keys meanwhile.
	lapsing bool
}

func (l *leader) noteUse(table wire.Table, set wire.Patterns) {
	// Before the first review there is no need, as that counts for a use of all.
	if usedAt := l.audience.usedAt; usedAt != nil {
		now := l.h.env.Now()
		l.r.machine.Serving(table, set, func(i machine.Interest) { usedAt[i] = now })
	}
}

func (l *leader) reviewInterests() {
	a, now, keep := &l.audience, l.h.env.Now(), l.h.config.Limits.FollowFor
	if !l.current || a.lapsing || now < a.reviewAt {
		return
	}
	// A subscription may end up to one period after it was last noted.
	period := keep / 8
	a.reviewAt = now + period
	for _, s := range a.subscriptions {
		l.noteUse(s.poll.Table, s.poll.Watch.Report)
	}
	before := a.usedAt
	a.usedAt = map[machine.Interest]time.Duration{}
	commands := l.r.machine.Lapse(func(i machine.Interest) bool {
		at, known := before[i]
		if !known {
			at = now
		}
		a.usedAt[i] = at
		return now-at > keep+2*period
	})
	if len(commands) > 0 {
		a.lapsing = true
		l.writeOwn(commands, func(bool) { a.lapsing = false })
	}
}

// trimNext trims the archives that have grown too large, one after the other.
func (h *Host) trimNext() {
	if h.trimming {
		return
	}
	limit := h.config.Limits.ArchiveBytes
	for _, r := range h.replicas {
		m := r.machine
		if r.retired || !m.TrimDue(limit) {
			continue
		}
		h.trimming = true
		inBackground(h, m.TrimArchive(limit), func(old []machine.Trimmed, err error) {
			if err != nil {
				h.trimming = false
				r.unreadable(err)
				return
			}
			r.deleteArchived(m, old)
		})
		return
	}
}

func (r *replica) deleteArchived(m *machine.Machine, old []machine.Trimmed) {
	h := r.h
	if r.closed || r.machine != m {
		h.trimming = false // A split or a snapshot has come between.
		return
	}
	page := old[:min(len(old), trimPage)]
	for _, t := range page {
		m.DeleteArchived(t)
	}
	h.state.saveHeader(r)
	h.state.commitIfRipe()
	if len(page) == len(old) {
		h.trimming = false
		h.trimNext()
		return
	}
	h.env.After(time.Millisecond, func() { r.deleteArchived(m, old[len(page):]) })
}
