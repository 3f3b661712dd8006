package arc

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

const (
	trashPage = 4096
	// roomToSpare is how many full arcs must fit on the disk for trash to wait.
	roomToSpare = 16
)

// trash is records that belong to no replica. It is noted in the commit that orphans
// them, and they are deleted bit by bit.
type trash struct {
	machine.Remains
	// setAside asks for a copy first, because a recovery has superseded them.
	setAside bool
	// inUse says that a snapshot is still being written here.
	inUse bool
	// stuck says that it could not be set aside, and so must stay until the next start.
	stuck bool
}

func (t *trash) Code(c *codec.Codec) {
	t.Arc.Code(c)
	codec.Uint(c, &t.Space)
	c.Flags(&t.setAside)
}

func (t *trash) key() string { return arcKey(trashTag, t.Arc, uint32(t.Space)) }

type trashHeap struct {
	h        *Host
	heap     []*trash
	cleaning bool
}

func (th *trashHeap) add(region machine.Region, setAside bool) *trash {
	t := &trash{Remains: machine.Remains{Region: region}, setAside: setAside}
	th.heap = append(th.heap, t)
	th.h.state.save(t.key(), t)
	return t
}

func (th *trashHeap) remove(t *trash) {
	th.heap = slices.DeleteFunc(th.heap, func(other *trash) bool { return other == t })
	th.h.state.remove(t.key())
}

func (th *trashHeap) regions() []machine.Region {
	var regions []machine.Region
	for _, t := range th.heap {
		regions = append(regions, t.Region)
	}
	return regions
}

func (th *trashHeap) inUse() (n int) {
	for _, t := range th.heap {
		if t.inUse {
			n++
		}
	}
	return n
}

// clean works through the heap, a page and a commit at a time.
func (th *trashHeap) clean() {
	i := slices.IndexFunc(th.heap, func(t *trash) bool { return !t.inUse && !t.stuck })
	// Deleting costs as much as copying, and the ring waits only for the copies.
	copying := th.h.snapshots > 0 && th.h.disk.Room() > roomToSpare*th.h.config.Limits.ArcBytes
	if th.cleaning || i < 0 || copying {
		return
	}
	th.cleaning = true
	if t := th.heap[i]; t.setAside {
		th.setAside(t)
	} else {
		th.deletePage(t)
	}
}

func (th *trashHeap) commitAndGoOn() {
	th.h.state.commit(func() {
		th.cleaning = false
		th.clean()
	})
}

func (th *trashHeap) deletePage(t *trash) {
	h, view := th.h, th.h.state.View()
	var keys []string
	var err error
	h.disk.Background(func() {
		defer view.Close()
		keys, err = t.NextKeys(view, trashPage)
	}, func() {
		for _, key := range keys {
			h.state.Delete(key)
			h.state.commitIfRipe()
		}
		if err != nil {
			h.config.Logger.Warn("could not delete an old replica yet", "arc", t.Arc.String(), "error", err)
			th.cleaning = false // The next round tries again.
			return
		}
		if len(keys) == 0 {
			th.remove(t)
		}
		th.commitAndGoOn()
	})
}

func (th *trashHeap) setAside(t *trash) {
	h, view := th.h, th.h.state.View()
	now := h.health.Time(nil)
	name := fmt.Sprintf("arc-%s-%d", strings.ReplaceAll(t.Arc.String(), "/", "-"), now.Later)
	var err error
	h.disk.Background(func() {
		defer view.Close()
		var worthSaving bool
		worthSaving, err = t.HoldsValues(view)
		if worthSaving && h.config.SetAside != nil {
			err = h.config.SetAside(name, func(table wire.Table) iter.Seq2[wire.Item, error] { return t.Items(view, table, now) })
		}
	}, func() {
		if err != nil {
			h.config.Logger.Error("could not set a superseded replica aside: it stays in the store until the next start", "arc", t.Arc.String(), "error", err)
			t.stuck = true
		} else {
			t.setAside = false
			h.state.save(t.key(), t)
		}
		th.commitAndGoOn()
	})
}
