// Package rules is RFC 9111 for a shared cache, as functions of headers.
package rules

import (
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// Forever is the greatest span that a header can name (RFC 9111, 1.2.2).
const Forever = (1 << 31) * time.Second

// Span is a directive's number of seconds, if the directive is there.
type Span struct {
	Set bool
	time.Duration
}

// Directives are those of a request or a response.
type Directives struct {
	MaxAge, SharedMaxAge, MinFresh, MaxStale Span
	WhileRevalidate, IfError                 Span

	NoStore, NoCache, Private, Public, Immutable              bool
	MustRevalidate, ProxyRevalidate, MustUnderstand, NoChange bool
	OnlyIfCached                                              bool
}

// OfRequest reads a request's Cache-Control, or else its Pragma.
func OfRequest(h http.Header) Directives {
	lines := h["Cache-Control"]
	if lines == nil {
		return Directives{NoCache: parse(h["Pragma"]).NoCache}
	}
	return parse(lines)
}

func parse(lines []string) (d Directives) {
	for member := range Members(lines) {
		name, value, hasValue := strings.Cut(member, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		span, _ := seconds(strings.Trim(value, `"`)) // a bad number is zero, which errs towards stale
		if name == "max-stale" && !hasValue {
			span = Forever
		}
		d.set(name, span)
	}
	return d
}

// parseTargeted reads CDN-Cache-Control (RFC 9213), which counts only if it is
// a well-formed dictionary.
func parseTargeted(lines []string) (d Directives, ok bool) {
	if lines == nil {
		return d, false
	}
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return d, false
	}
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		if item.Value == false {
			continue
		}
		n, _ := item.Value.(int64)
		d.set(name, time.Duration(min(max(n, 0), int64(Forever/time.Second)))*time.Second)
	}
	return d, len(dictionary.Names()) > 0
}

// set takes no-cache and private with a list of fields as if they had none,
// and the first of two numbers. RFC 9111 allows both.
func (d *Directives) set(name string, span time.Duration) {
	first := func(s *Span) {
		if !s.Set {
			*s = Span{true, span}
		}
	}
	switch name {
	case "max-age":
		first(&d.MaxAge)
	case "s-maxage":
		first(&d.SharedMaxAge)
	case "min-fresh":
		first(&d.MinFresh)
	case "max-stale":
		first(&d.MaxStale)
	case "stale-while-revalidate":
		first(&d.WhileRevalidate)
	case "stale-if-error":
		first(&d.IfError)
	case "no-store":
		d.NoStore = true
	case "no-cache":
		d.NoCache = true
	case "private":
		d.Private = true
	case "public":
		d.Public = true
	case "immutable":
		d.Immutable = true
	case "must-revalidate":
		d.MustRevalidate = true
	case "proxy-revalidate":
		d.ProxyRevalidate = true
	case "must-understand":
		d.MustUnderstand = true
	case "no-transform":
		d.NoChange = true
	case "only-if-cached":
		d.OnlyIfCached = true
	}
}

func seconds(digits string) (time.Duration, bool) {
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return Forever, true
	}
	return time.Duration(n) * time.Second, true
}

// Members yields the members of a comma-separated field, trimmed and never
// empty. A comma between quotes separates nothing.
func Members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				end := memberEnd(line)
				if member := strings.Trim(line[:end], " \t"); member != "" && !yield(member) {
					return
				}
				line = line[min(end+1, len(line)):]
			}
		}
	}
}

func memberEnd(line string) int {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == ',' && !quoted:
			return i
		}
	}
	return len(line)
}
