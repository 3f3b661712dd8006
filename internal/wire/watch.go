package wire

import (
	"slices"
	"sync/atomic"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

func init() {
	register[Subscribe](90)
	register[News](91)
	register[Renew](92)
	register[Renewed](93)
	register[Leading](94)
}

// The kinds of Op that serve watches, beside Poll.
const (
	// Follow makes an arc keep the changes to the keys of Watch.Follow on disk, and
	// Unfollow ends that. Only leaders make them.
	Follow kv.Kind = 48 + iota
	Unfollow
	// Await is a Poll that waits for a change without any limit of time, and goes only to
	// the leader that answered last. Whenever that will not do, it ends as Unavailable, and
	// a Poll must come next. It ends so too when another Await has its Table and From. One
	// without patterns does nothing else.
	Await
)

// MaxRenewed bounds the subscriptions of one Renew, and the arcs of one Leading.
const MaxRenewed = 1 << 15

// Watchable reports whether the keys of a table can be watched.
func (t Table) Watchable() bool { return t == Users || t == Locks }

// Watch is the operand of a Poll that asks for changes.
type Watch struct {
	// Within bounds the positions of the keys. It starts at the Op's From.
	Within Arc
	// Report selects the changes to return.
	Report Patterns
	// Follow selects those that the arc must keep from now on.
	Follow Patterns
	// PageBytes, if above zero, is about the size of the largest answer.
	PageBytes uint32
	// Quiet gets, while an Await waits, versions up to which it has missed nothing. It is not sent.
	Quiet *atomic.Uint64
}

// Fields implements field.Lister.
func (w *Watch) Fields(c *codec.Codec) {
	w.Within.Field(c, 1)
	// A peer has one set for prefixes, and one for the keys of each arc.
	w.Report.Field(c, 2, 2*MaxPatterns)
	w.Follow.Field(c, 3, 2*MaxPatterns)
	field.Uint(c, 4, &w.PageBytes)
}

func (w *Watch) bytes() (n int) {
	if w == nil {
		return 0
	}
	for _, p := range slices.Concat(w.Report, w.Follow) {
		n += len(p.Key) + 24
	}
	return n
}

// Subscribe carries an Await to a leader, which answers with one News.
type Subscribe struct {
	// ID is new each time. Replaces, if set, is one that is no longer wanted.
	ID, Replaces uint64
	Table        Table
	Version      kv.Version
	Within       Arc
	// Patterns is empty in a message that only ends a subscription.
	Patterns Patterns
}

// Code implements codec.Coder.
func (m *Subscribe) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Subscribe) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.ID)
	field.Fixed(c, 2, &m.Replaces)
	field.Uint(c, 3, &m.Table)
	field.Uint(c, 4, &m.Version)
	m.Within.Field(c, 5)
	m.Patterns.Field(c, 6, 2*MaxPatterns)
}

// News ends a subscription.
type News struct {
	ID     uint64
	Result Result
}

// Code implements codec.Coder.
func (m *News) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *News) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.ID)
	field.Group(c, 2, &m.Result)
}

// Subscription names one, with the version up to which it has had no change, or 0 if
// the peer does not have it.
type Subscription struct {
	ID    uint64
	Quiet kv.Version
}

// Code implements codec.Coder.
func (s *Subscription) Code(c *codec.Codec) {
	c.Fixed(&s.ID)
	codec.Uint(c, &s.Quiet)
}

// Renew asks a peer to keep all of the sender's subscriptions, whatever their arcs.
type Renew struct{ Subscriptions []Subscription }

// Code implements codec.Coder.
func (m *Renew) Code(c *codec.Codec) { codec.List(c, &m.Subscriptions, MaxRenewed) }

// Renewed answers a Renew.
type Renewed Renew

// Code implements codec.Coder.
func (m *Renewed) Code(c *codec.Codec) { (*Renew)(m).Code(c) }

// Reign is one leader's term in one group.
type Reign struct {
	Arc        Arc
	Generation uint32
	Term       uint64
}

// Code implements codec.Coder.
func (r *Reign) Code(c *codec.Codec) {
	r.Arc.Code(c)
	codec.Uint(c, &r.Generation)
	codec.Uint(c, &r.Term)
}

// Leading names the watched arcs that the sender believes it leads, and of which the receiver
// is a member. It is answered only where it is wrong.
type Leading struct{ Reigns []Reign }

// Code implements codec.Coder.
func (m *Leading) Code(c *codec.Codec) { codec.List(c, &m.Reigns, MaxRenewed) }
