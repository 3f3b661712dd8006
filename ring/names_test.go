package ring

import (
	"strings"
	"testing"

	"github.com/kringle/kringle/guid"
)

func TestFindTakesANameOrAGUIDButNeverGuesses(t *testing.T) {
	attic, twin, other := guid.ID{Hi: 0xaaaaaaaa << 32}, guid.ID{Hi: 0xbbbbbbbb << 32}, guid.ID{Hi: 0xcccccccc << 32}
	names := Names{attic: "Attic", twin: "pi", other: "pi", {Lo: 1}: "cccccccc", {Lo: 2}: ""}
	for text, want := range map[string]guid.ID{" attic\r\n": attic, "BBBBBBBB": twin, other.String(): other} {
		if got, err := names.Find(text); err != nil || got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{"pi": twin.String(), "cccccccc": "fits 2", "aaaa": "no member", "": "no member"} {
		if _, err := names.Find(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestNamesAreSafeInAShellAndAURL(t *testing.T) {
	for name, fit := range map[string]bool{
		"nas-2.home_lab": true, "küche": true, "": false, "a b": false, "a/b": false, "..": false, "-x": false,
		"\x1b[2J": false, "\xff": false, strings.Repeat("a", MaxName+1): false,
	} {
		if err := CheckName(name); (err == nil) != fit {
			t.Errorf("%q: %v", name, err)
		}
	}
}
