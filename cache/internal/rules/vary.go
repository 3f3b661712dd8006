package rules

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

func varyNames(h http.Header) []string {
	var names []string
	for name := range Members(h["Vary"]) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	// Origins forget this one, and a client cannot read a coding that it lacks.
	if h["Content-Encoding"] != nil {
		names = append(names, "Accept-Encoding")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// AddVary makes a response vary by these request headers too.
func AddVary(h http.Header, names []string) {
	for _, name := range names {
		if !slices.Contains(varyNames(h), name) {
			h["Vary"] = append(slices.Clip(h["Vary"]), name)
		}
	}
}

// Variant spells out the request's values for the headers in vary, so that
// requests which mean the same give the same text.
func Variant(vary []string, request http.Header) string {
	var b strings.Builder
	for _, name := range vary {
		b.WriteString(name)
		if lines := request[name]; lines != nil {
			b.WriteByte(':')
			b.WriteString(normalize(name, lines))
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func normalize(name string, lines []string) string {
	members := slices.Collect(Members(lines))
	if name == "Accept-Encoding" || name == "Accept-Language" {
		for i, member := range members {
			members[i] = strings.ToLower(strings.ReplaceAll(member, " ", ""))
		}
		slices.Sort(members)
	}
	return strings.Join(members, ",")
}

// Selects reports whether a response that was stored as variant suits the
// request (RFC 9111, 4.1).
func (p *Policy) Selects(variant string, response, request http.Header) bool {
	if len(p.Vary) == 0 || Variant(p.Vary, request) == variant {
		return true
	}
	// Where only the language varies, nothing suits better than the one that
	// the user likes most.
	favourite := favouriteLanguage(request)
	return slices.Equal(p.Vary, []string{"Accept-Language"}) && favourite != "" &&
		strings.EqualFold(favourite, response.Get("Content-Language"))
}

func favouriteLanguage(request http.Header) (favourite string) {
	best := 0.0
	for member := range Members(request["Accept-Language"]) {
		language, weight, weighted := strings.Cut(strings.ReplaceAll(member, " ", ""), ";q=")
		q := 1.0
		if weighted {
			q, _ = strconv.ParseFloat(weight, 64)
		}
		if q > best {
			favourite, best = language, q
		}
	}
	return favourite
}
