package arc

import (
	"cmp"

	"github.com/kringle/kringle/kv"
)

// stagingCommits keeps the disk at work, and is too few to put the state behind, which
// would hold up the writes of every arc.
const stagingCommits = 2

// stager stores the pages of all incoming snapshots, one commit's worth at a time.
type stager struct {
	// queue holds the snapshots that have a page.
	queue   []*incoming
	commits int
}

func (s *stager) add(in *incoming) {
	if !in.queued {
		in.queued = true
		s.queue = append(s.queue, in)
	}
	s.run(in.r.h)
}

func (s *stager) run(h *Host) {
	for s.commits < stagingCommits && len(s.queue) > 0 {
		in := s.queue[0]
		in.advance()
		if h.state.Ripe() {
			s.commits++
			h.state.commit(func() {
				s.commits--
				s.run(h)
			})
		}
		if !in.ended() && in.current != nil {
			continue
		}
		s.queue[0], s.queue = nil, s.queue[1:]
		in.queued = !in.ended() && in.waiting != nil
		if in.queued {
			s.queue = append(s.queue, in)
		}
	}
}

func (in *incoming) ended() bool { return in.r.incoming != in }

// advance stores records until the page ends or a commit is due.
func (in *incoming) advance() {
	r := in.r
	if in.ended() {
		return
	}
	if r.node == nil {
		r.abandonSnapshot() // It has stopped since the page came.
		return
	}
	if in.current == nil {
		in.takePage()
	}
	page, installed := in.current, false
	err := in.store()
	if err == nil && len(in.pairs) > 0 {
		return
	}
	in.current = nil
	if err == nil && page.State != nil {
		installed, err = r.install(page.State)
	}
	switch {
	case err != nil:
		r.abandonSnapshot()
		r.refusePage(in.sender, cmp.Or(in.waiting, page))
	case installed:
		r.startOnceSaved(func() { r.acknowledgePage(in.sender, page) })
	case page.State != nil:
		r.acknowledgePage(in.sender, page)
	}
}

// takePage asks for the next page at once, so that it is there when this one is stored.
// The answer to the last must wait, since it says that the snapshot is installed.
func (in *incoming) takePage() {
	in.current, in.pairs, in.waiting = in.waiting, in.waiting.Pairs, nil
	if in.current.State == nil {
		in.nextPage++
		in.r.acknowledgePage(in.sender, in.current)
	}
}

func (in *incoming) store() error {
	h := in.r.h
	if h.disk.Full() {
		return kv.ErrDiskFull
	}
	h.state.commitSoon()
	for ; len(in.pairs) > 0 && !h.state.Ripe(); in.pairs = in.pairs[1:] {
		if err := in.restore.Add(in.pairs[0]); err != nil {
			return err
		}
	}
	return nil
}
