package cache

import (
	"net/http"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// protocol names the cache's streams. On each, a question is followed by its reply
// and that by its body, and so on. Nothing that a guest says is stored: a home
// fetches for itself.
const protocol = "cache/2"

type verb uint8

const (
	// verbGet asks a home for an object, which it fetches if it must.
	verbGet verb = iota
	// verbPeek asks a neighbour for its copy, fresh or not.
	verbPeek
	// verbDrop tells a home that the origin has changed an object.
	verbDrop
	// verbOffer asks a member to take an object, which it does by verbCopy.
	verbOffer
	verbCopy
	verbs
)

type question struct {
	verb verb
	url  string
	// site names one of the ring's mirrors, or is empty.
	site string
	// These are the request's.
	mirror, head, peek, lastResort, alone, onlyIfCached bool
	header                                              http.Header
	clearance                                           origin.Scope
	// guessed says that the asker may be wrong about the home, and wants to be told.
	guessed bool
	// have is the download that the asker holds a stale copy of.
	have guid.ID
	// key is for the verbs without a URL, and held says that the asker had a copy.
	key  guid.ID
	held bool
}

func (q *question) Code(c *codec.Codec) {
	codec.Uint(c, &q.verb)
	c.String(&q.url)
	c.String(&q.site)
	c.Flags(&q.mirror, &q.held, &q.head, &q.peek, &q.lastResort, &q.alone, &q.onlyIfCached, &q.guessed)
	objects.CodeHeader(c, &q.header)
	codec.Uint(c, &q.clearance)
	c.ID(&q.have)
	c.ID(&q.key)
	c.Require(q.verb < verbs && q.clearance <= origin.Machine)
}

type verdict uint8

const (
	// declined tells the asker to fetch for itself.
	declined verdict = iota
	// withBody is followed by the body.
	withBody
	// sameBody says that the asker's copy has the right body.
	sameBody
	// interim is a 1xx response, with its headers as cookies. Another reply follows.
	interim
	// taken says that an offered object is held.
	taken
	// elsewhere says that the asker's guess was wrong.
	elsewhere
	verdicts
)

type reply struct {
	verdict verdict
	head    *objects.Head
	cookies http.Header
	story
	// whole says that the peer holds all size bytes of the body.
	whole bool
	size  int64
	// reason and silent say why a home declines.
	reason string
	silent bool
}

func (r *reply) hasHead() bool { return r.verdict == withBody || r.verdict == sameBody }

func (r *reply) Code(c *codec.Codec) {
	codec.Uint(c, &r.verdict)
	objects.CodeHeader(c, &r.cookies)
	codec.Uint(c, &r.tier)
	c.String(&r.forward)
	codec.Int(c, &r.status)
	c.String(&r.reason)
	c.Flags(&r.failed, &r.stale, &r.collapsed, &r.silent, &r.whole)
	codec.Int(c, &r.size)
	c.Require(r.verdict < verdicts && r.tier <= fromOrigin && r.size >= 0)
	c.Require(r.verdict != interim || r.status > http.StatusSwitchingProtocols && r.status < http.StatusOK)
	if !r.hasHead() {
		return
	}
	if c.Reading() {
		r.head = new(objects.Head)
	}
	r.head.CodeSince(c, time.Now())
	c.Require(!r.whole || r.head.Length < 0 || r.head.Length == r.size)
}
