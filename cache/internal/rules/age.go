package rules

import (
	"net/http"
	"strings"
	"time"
)

// InitialAge is a response's age on arrival (RFC 9111, 4.2.3). Of several Age
// values the first counts, and a malformed one does not (5.1).
func InitialAge(h http.Header, requested, received time.Time) time.Duration {
	age := received.Sub(requested)
	for first := range Members(h["Age"]) {
		stated, _ := seconds(first)
		age += stated
		break
	}
	if date, ok := Date(h, "Date"); ok {
		// Date is rounded down, so only whole seconds prove any age.
		age = max(age, received.Sub(date).Truncate(time.Second))
	}
	return min(age, Forever)
}

// DoubtfulAge reports whether Age is other than one number. The response may then
// be older than InitialAge says, so it is validated before it is used again.
func DoubtfulAge(h http.Header) bool {
	lines := h["Age"]
	if lines == nil {
		return false
	}
	_, ok := seconds(lines[0])
	return !ok || len(lines) > 1
}

// Date reads a header that holds a date, in any letter case but only in GMT
// (RFC 9111, 4.2).
func Date(h http.Header, name string) (time.Time, bool) {
	lines := h[name]
	if lines == nil {
		return time.Time{}, false
	}
	text := strings.ToUpper(lines[0]) // Go reads the names of days and months in any case
	for _, layout := range []string{http.TimeFormat, time.ANSIC} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	t, err := time.Parse("Monday, 02-Jan-06 15:04:05 GMT", text)
	// A year of two digits lies at most 50 years ahead (RFC 9110, 5.6.7).
	if later := t.AddDate(100, 0, 0); later.Before(time.Now().AddDate(50, 0, 0)) {
		t = later
	}
	return t, err == nil
}
