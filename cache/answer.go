package cache

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
)

// answer is a response on its way to one asker, who must close it.
type answer struct {
	head *objects.Head
	// kept reads the body if this peer stores it. Otherwise stream does, and
	// abort interrupts it.
	kept   *objects.Reader
	stream io.ReadCloser
	abort  func()
	// arrived, if set, is all that stream holds.
	arrived []byte
	// cookies are for the one user whose request caused them.
	cookies http.Header
	// overrides replace headers for this one answer.
	overrides http.Header
	story
}

// story is how an answer came about.
type story struct {
	tier tier
	// forward is why the origin was asked, in the words of RFC 9211, and status
	// is what it answered.
	forward string
	status  int
	// failed says that the origin was asked in vain.
	failed, stale, collapsed bool
	// note says why this peer fetched for itself. It does not travel.
	note string
}

// stored makes an answer of a copy.
func stored(r *objects.Reader) *answer {
	a := &answer{head: r.Head, kept: r, story: story{tier: fromDisk}}
	if r.FromMemory {
		a.tier = fromMemory
	}
	return a
}

// body returns the body, whose reads fail once ctx ends.
func (a *answer) body(ctx context.Context) io.Reader {
	if a.kept != nil {
		a.kept.Until(ctx)
		return a.kept
	}
	context.AfterFunc(ctx, a.abort)
	return a.stream
}

// whole reports whether reading the body never has to wait.
func (a *answer) whole() bool {
	if a.kept == nil {
		return false
	}
	_, whole := a.kept.Progress()
	return whole
}

func (a *answer) close() {
	switch {
	case a == nil:
	case a.kept != nil:
		a.kept.Close()
	default:
		a.stream.Close()
	}
}

var plainHits = [fromOrigin][]string{
	fromMemory: {"kringle; hit; detail=memory"},
	fromDisk:   {"kringle; hit; detail=disk"},
	fromPeer:   {"kringle; hit; detail=peer"},
}

// cacheStatus returns our member of Cache-Status. The ring counts as one cache.
func (a *answer) cacheStatus() []string {
	if a.forward == "" && !a.stale && a.tier.isHit() {
		return plainHits[a.tier]
	}
	text := "kringle; hit"
	if a.forward != "" {
		text = "kringle; fwd=" + a.forward
	}
	if a.status != 0 {
		text += "; fwd-status=" + strconv.Itoa(a.status)
	}
	switch {
	case a.stale:
		left := a.head.Policy.Lifetime - time.Since(a.head.Born)
		text += "; ttl=" + strconv.FormatInt(int64(left/time.Second)-1, 10) + "; detail=stale"
	case a.collapsed:
		text += "; collapsed"
	case a.tier == fromOrigin && a.kept != nil:
		text += "; stored"
	}
	return []string{text}
}
