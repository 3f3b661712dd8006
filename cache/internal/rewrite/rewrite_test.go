package rewrite

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"
)

func same(link string) string { return link }

func FuzzJSON(f *testing.F) {
	f.Add(`{"url" : "http:\/\/a\/x.tgz", "readme": "\"url\": \"http://a/\""}`)
	f.Add(`{"url":{"url":"a\"b"},"b":["url","c"]}`)
	f.Fuzz(func(t *testing.T, document string) {
		var kept, changed strings.Builder
		if err := JSON(&kept, iotest.OneByteReader(strings.NewReader(document)), "url", same); err != nil || kept.String() != document {
			t.Errorf("%q became %q (%v)", document, kept.String(), err)
		}
		_ = JSON(&changed, strings.NewReader(document), "url", func(link string) string { return `"` + link })
		if json.Valid([]byte(document)) && !json.Valid([]byte(changed.String())) {
			t.Errorf("%q became %q", document, changed.String())
		}
	})
}

func FuzzHTML(f *testing.F) {
	f.Add(`<!DOCTYPE html><BASE href=a><a HREF='b&amp;c'>d</a><script>"<a href=e>"</script><a href="`)
	f.Fuzz(func(t *testing.T, page string) {
		var out strings.Builder
		if err := HTML(&out, iotest.OneByteReader(strings.NewReader(page)), same, same); err != nil || out.String() != page {
			t.Errorf("%q became %q (%v)", page, out.String(), err)
		}
	})
}
