package rules

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	noon      = "Thu, 01 Jan 2026 12:00:00 GMT"
	tenBefore = "Thu, 01 Jan 2026 02:00:00 GMT"
	oneAfter  = "Thu, 01 Jan 2026 13:00:00 GMT"
)

// header reads "Name: value" lines with bars between them.
func header(lines string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			h.Add(name, value)
		}
	}
	return h
}

func TestLifetime(t *testing.T) {
	for lines, want := range map[string]time.Duration{
		"Cache-Control: MAX-age=060":                          time.Minute,
		`Cache-Control: max-age="60"`:                         time.Minute,
		"Cache-Control: max-age=60, max-age=5":                time.Minute,
		"Cache-Control: max-age=5|Cache-Control: s-maxage=60": time.Minute,
		`Cache-Control: a="max-age=5, \"", max-age=60`:        time.Minute,
		"Cache-Control: max-age=99999999999999999999":         Forever,
		"Cache-Control: max-age=-1|Expires: " + oneAfter:      0,
		"Cache-Control: max-age='60'":                         0,
		"Expires: " + oneAfter:                                time.Hour,
		"Expires: 0|Last-Modified: " + tenBefore:              0,
		"Last-Modified: " + tenBefore:                         maxGuess,
		"Etag: 1|Last-Modified: " + tenBefore:                 0,
		"Expires: THU, 01 jan 2026 13:00:00 gmt":              time.Hour,
		"Expires: Thursday, 01-Jan-26 13:00:00 GMT":           time.Hour,
		"Expires: Thu Jan  1 13:00:00 2026":                   time.Hour,
		"Expires: Thursday, 01-Jan-26 13:00:00 PST":           0,
		"Expires: Thursday, 01-Jan-70 12:00:00 GMT":           (44*365 + 11) * 24 * time.Hour,
		"Cache-Control: max-age=60|Age: 0, 90":                0,
		"Last-Modified: Thu, 01 Jan 1970 00:00:00 GMT":        maxGuess,
		"Last-Modified: " + oneAfter:                          0,
	} {
		if got := PolicyOf(200, header(lines+"|Date: "+noon), Circumstances{}).Lifetime; got != want {
			t.Errorf("%s: %v, want %v", lines, got, want)
		}
	}
}

func TestStorable(t *testing.T) {
	for _, c := range []struct {
		status int
		lines  string
		want   bool
	}{
		{200, "", true}, {404, "", true}, {302, "", true}, {403, "", false}, {500, "", false},
		{302, "Cache-Control: max-age=1", true}, {599, "Cache-Control: public", true},
		{599, "Cache-Control: max-age=1, must-understand", false},
		{200, "Cache-Control: max-age=1, no-store, must-understand", true},
		{206, "Cache-Control: max-age=1", false}, {401, "Cache-Control: max-age=1", false},
		{200, "Cache-Control: No-Store", false}, {200, `Cache-Control: private="A, B", max-age=1`, false},
		{200, "Vary: A|Vary: , *", false}, {200, "Content-Type: text/event-stream; charset=utf-8", false},
	} {
		if got := PolicyOf(c.status, header(c.lines), Circumstances{}).Storable; got != c.want {
			t.Errorf("%d %s: storable is %v", c.status, c.lines, got)
		}
	}
}

func TestInitialAge(t *testing.T) {
	received, _ := http.ParseTime(noon)
	for lines, want := range map[string]time.Duration{
		"": time.Second, "Age: 9": 10 * time.Second, "Date: " + tenBefore: 10 * time.Hour, "Date: " + oneAfter: time.Second,
		"Age: soon": time.Second, "Age: -1": time.Second, "Age: 0|Age: 5": time.Second, "Age: 9, 0": 10 * time.Second, "Date: Mon, 01 Jan 0001 00:00:00 GMT": Forever,
	} {
		if got := InitialAge(header(lines), received.Add(-time.Second), received); got != want {
			t.Errorf("%s: %v, want %v", lines, got, want)
		}
	}
}

func TestSelects(t *testing.T) {
	for _, c := range []struct {
		response, first, second string
		want                    bool
	}{
		{"Vary: a", "A: 1, 2|B: 1", "A: 1|A: 2|B: 2", true},
		{"Vary: a", "A: 1, 2", "A: 2, 1", false},
		{"Vary: a", "A: x", "A: X", false},
		{"Vary: a", "A: ", "", false},
		{"Vary: a, b", "A: 1", "B: 1", false},
		{"Vary: Accept-Encoding", "Accept-Encoding: gzip, br", "Accept-Encoding: BR,gzip", true},
		{"Vary: Accept-Language|Content-Language: de", "Accept-Language: de", "Accept-Language: fr;q=0.5, de", true},
		{"Vary: Accept-Language|Content-Language: de", "Accept-Language: de", "Accept-Language: fr, de;q=0.5", false},
	} {
		p := PolicyOf(200, header(c.response), Circumstances{})
		if got := p.Selects(Variant(p.Vary, header(c.first)), header(c.response), header(c.second)); got != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestNotModified(t *testing.T) {
	response := header(`Etag: W/"a,b"|Last-Modified: ` + noon)
	for lines, want := range map[string]bool{
		"": false, `If-None-Match: "x", "a,b"`: true, "If-None-Match: *": true,
		`If-None-Match: "x"|If-Modified-Since: ` + oneAfter: false,
		"If-Modified-Since: " + noon:                        true, "If-Modified-Since: " + tenBefore: false,
	} {
		if NotModified(header(lines), response) != want {
			t.Errorf("%s: want %v", lines, want)
		}
	}
}

func TestFreshen(t *testing.T) {
	stored := header(`Etag: "1"|A: old|B: old|Age: 5|Content-Length: 9`)
	fresh, ok := Freshen(stored, header(`Etag: "1"|A: new|Content-Length: 0`))
	if got := fresh.Get("A") + fresh.Get("B") + fresh.Get("Age") + fresh.Get("Content-Length") + stored.Get("A"); !ok || got != "newold9old" {
		t.Errorf("got %v", fresh)
	}
	if _, ok := Freshen(stored, header(`Etag: "2"`)); ok {
		t.Error("another representation's 304 was taken")
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(`max-age=5, a="b\"", s-maxage`, "max-age=1;a, private=?0", noon)
	for _, targeted := range []string{`a=%"%c3"`, "a=%", "a=@", "a=@1", "a=(1 :YQ==:);b", "max-age=1.5, b=-"} {
		f.Add("", targeted, "")
	}
	f.Fuzz(func(t *testing.T, control, targeted, date string) {
		h := http.Header{"Cache-Control": {control}, "Cdn-Cache-Control": {targeted}, "Vary": {control}, "Expires": {date}, "Date": {noon}, "Age": {date}}
		p := PolicyOf(200, h, Circumstances{Mirror: true})
		if age := InitialAge(h, time.Time{}, time.Time{}); p.Lifetime < 0 || p.Lifetime > Forever || age < 0 || age > Forever {
			t.Errorf("lifetime %v, age %v", p.Lifetime, age)
		}
		if !p.Selects(Variant(p.Vary, h), h, h) || slices.Contains(slices.Collect(Members(h["Vary"])), "") {
			t.Error("a request does not select its own response")
		}
		if h["Cache-Control"] = []string{"no-store", control}; !parse(h["Cache-Control"]).MustUnderstand && PolicyOf(200, h, Circumstances{}).Storable {
			t.Error("no-store was overruled")
		}
	})
}
