// Package objects keeps one peer's cached responses in files, with the small
// and popular ones in memory too. An object can be read while it still arrives.
package objects

import (
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// Head is all of a response but its body. It does not change once shared.
type Head struct {
	// Key is the GUID of the URL.
	Key guid.ID
	URL string
	// Bodiless marks the answer to a HEAD.
	Bodiless bool
	// Download names the body: all copies of one download have the same.
	Download guid.ID
	Status   int
	Header   http.Header
	// Length is the body's, or -1 if the origin did not say.
	Length int64
	// Variant spells out the request headers that selected the response.
	Variant string
	// Asker sums up the request's unusual headers, by which an origin may have
	// told users apart without saying so.
	Asker guid.ID
	// Scope and Source are those of the origin's response.
	Scope  origin.Scope
	Source guid.ID
	rules.Circumstances
	// Born is when its age was zero, by the wall clock: the monotonic one stops
	// while a laptop sleeps. Checked is when the origin was last asked.
	Born, Checked time.Time

	// Policy follows from the rest. Judge sets it.
	Policy rules.Policy
}

// Age returns the value for an Age header.
func (h *Head) Age() int64 {
	return int64(min(max(time.Since(h.Born), 0), rules.Forever) / time.Second)
}

// Judge sets the policy.
func (h *Head) Judge() { h.Policy = rules.PolicyOf(h.Status, h.Header, h.Circumstances) }

// Replaces reports whether two responses to one URL answer the same requests.
func (h *Head) Replaces(old *Head) bool {
	return h.Variant == old.Variant && (h.Asker == old.Asker || !h.Policy.AskEach)
}

// CodeSince lists the fields, with times counted from epoch. Peers each pass
// the present, so that their clocks need not agree.
func (h *Head) CodeSince(c *codec.Codec, epoch time.Time) {
	c.ID(&h.Key)
	c.String(&h.URL)
	c.ID(&h.Asker)
	c.ID(&h.Download)
	codec.Int(c, &h.Status)
	CodeHeader(c, &h.Header)
	codec.Int(c, &h.Length)
	c.String(&h.Variant)
	codec.Uint(c, &h.Scope)
	c.ID(&h.Source)
	c.Flags(&h.Mirror, &h.Package, &h.Personal, &h.Unshared, &h.Limit.Set, &h.Bodiless)
	c.Flags(&h.Fixed, &h.Login, &h.AskEach, &h.Strict, &h.Private)
	codec.Int(c, &h.Limit.Duration)
	born, checked := h.Born.Sub(epoch), h.Checked.Sub(epoch)
	codec.Int(c, &born)
	codec.Int(c, &checked)
	c.Require(h.Status >= http.StatusOK && h.Status <= 999 && h.Length >= -1 && h.Scope <= origin.Machine)
	if c.Reading() {
		h.Born, h.Checked = epoch.Add(born).Round(0), epoch.Add(checked)
		h.Judge()
	}
}

// CodeHeader codes a header, and reads only what HTTP could carry.
func CodeHeader(c *codec.Codec, h *http.Header) {
	if c.Reading() {
		readHeader(c, h)
		return
	}
	names, fields := make([]string, 0, 16), 0
	for name, values := range *h {
		names, fields = append(names, name), fields+len(values)
	}
	slices.Sort(names)
	codec.Uint(c, new(uint64(fields)))
	for _, name := range names {
		for _, value := range (*h)[name] {
			c.String(&name)
			c.String(&value)
		}
	}
}

func readHeader(c *codec.Codec, h *http.Header) {
	var fields uint64
	codec.Uint(c, &fields)
	sane := fields <= min(origin.MaxHeader/4, uint64(len(c.Buf)))
	c.Require(sane)
	if !sane {
		return
	}
	*h = make(http.Header, fields)
	values := make([]string, fields)
	for i := range values {
		var name string
		c.String(&name)
		c.String(&values[i])
		c.Require(httpguts.ValidHeaderFieldValue(values[i]))
		if !httpguts.ValidHeaderFieldName(name) { // Go lets an origin's "Name : value" through
			continue
		}
		name = http.CanonicalHeaderKey(name)
		if before := (*h)[name]; before != nil {
			(*h)[name] = append(before, values[i])
		} else {
			(*h)[name] = values[i : i+1 : i+1]
		}
	}
}
