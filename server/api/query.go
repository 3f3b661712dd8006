package api

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/rpc"
)

// query is a request's options, and the first thing that was wrong with them.
type query struct {
	url.Values
	err error
}

// options refuses all but the known names: "?tll=1h" must not store for ever.
func options(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.refuse("%w; percent-encode the query", err)
	}
	for name, given := range values {
		switch {
		case !slices.Contains(known, name):
			q.refuse("there is no option %q here (known: [%s]); write a ? in a key as %%3F", name, strings.Join(known, " "))
		case len(given) > 1:
			q.refuse("%s is given twice", name)
		}
	}
	return q
}

func (q *query) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = rpc.Invalidf(format, args...)
	}
}

// flag takes a name without a value for true.
func (q *query) flag(name string) bool {
	if q.Get(name) == "" {
		return q.Has(name)
	}
	v, err := strconv.ParseBool(q.Get(name))
	if err != nil {
		q.refuse("%s is true or false, not %q", name, q.Get(name))
	}
	return v
}

func (q *query) number(name string, bits int) uint64 {
	v, err := strconv.ParseUint(q.Get(name), 10, bits)
	if err != nil && q.Has(name) {
		q.refuse("%s is a whole number of up to %d bits, not %q", name, bits, q.Get(name))
	}
	return v
}

// duration returns 0 for an option that is not given.
func (q *query) duration(name string) time.Duration {
	d, err := rpc.ParseDuration(q.Get(name))
	if err != nil && q.Has(name) {
		q.refuse("%s: %w", name, err)
	}
	return d
}

// refuseBody is for routes whose operands are all options: one in the body must not pass
// for the default.
func (q *query) refuseBody(r *http.Request) {
	if n, _ := r.Body.Read(make([]byte, 1)); n > 0 {
		q.refuse("this route takes no body; give options in the query, as in ?ttl=30s")
	}
}
