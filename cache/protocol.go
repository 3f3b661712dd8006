package cache

import (
	"net/http"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// protocol names the cache's streams. Each carries one question, then one reply
// and its body. No message stores anything: a home fetches for itself.
const protocol = "cache/1"

type verb uint8

const (
	// verbGet asks a home for an object, which it fetches if it must.
	verbGet verb = iota
	// verbPeek asks a neighbour for its copy, fresh or not.
	verbPeek
	// verbDrop tells a home that the origin has changed an object.
	verbDrop
	verbs
)

type question struct {
	verb      verb
	url       string
	mirror    bool
	header    http.Header
	clearance origin.Scope
	// have is the download that the asker holds a stale copy of.
	have guid.ID
	// key is for verbDrop, and held says that the asker had a copy.
	key  guid.ID
	held bool
}

func (q *question) Code(c *codec.Codec) {
	codec.Uint(c, &q.verb)
	c.String(&q.url)
	c.Flags(&q.mirror, &q.held)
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
	verdicts
)

type reply struct {
	verdict verdict
	head    *objects.Head
	cookies http.Header
	story
}

func (r *reply) Code(c *codec.Codec) {
	codec.Uint(c, &r.verdict)
	if c.Require(r.verdict < verdicts); r.verdict == declined {
		return
	}
	if c.Reading() {
		r.head = new(objects.Head)
	}
	r.head.CodeSince(c, time.Now())
	objects.CodeHeader(c, &r.cookies)
	codec.Uint(c, &r.tier)
	c.String(&r.forward)
	codec.Int(c, &r.status)
	c.Flags(&r.failed, &r.stale, &r.collapsed)
	c.Require(r.tier <= fromOrigin)
}
