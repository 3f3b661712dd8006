package ring

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kringle/kringle/guid"
)

// MaxName bounds the bytes of a peer's name.
const MaxName = 64

// CheckName says why a text cannot be the name of a peer, if it cannot.
func CheckName(name string) error {
	unfit := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune(".-_", r)
	}
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) || name[0] == '-' || name[0] == '.' {
		return fmt.Errorf("%q cannot be a peer's name: use up to %d letters, digits, dots, dashes and underscores, and start with no dot or dash", name, MaxName)
	}
	return nil
}

// Names holds what members are called. Two may have one name.
type Names map[guid.ID]string

// Find returns the member that a text stands for: a GUID, a name in any case, or
// at least 8 digits from the start of a GUID.
func (n Names) Find(text string) (guid.ID, error) {
	text = strings.TrimSpace(text)
	if id, err := guid.Parse(text); err == nil {
		return id, nil
	}
	var found []string
	var last guid.ID
	for id, name := range n {
		if name != "" && strings.EqualFold(name, text) || len(text) >= 8 && strings.HasPrefix(id.String(), strings.ToLower(text)) {
			found, last = append(found, id.String()), id
		}
	}
	switch len(found) {
	case 0:
		return last, fmt.Errorf("no member is known as %q; give a name or 8 to 32 digits of a GUID, as `peer status --ring` shows them", text)
	case 1:
		return last, nil
	}
	slices.Sort(found)
	return guid.ID{}, fmt.Errorf("%q fits %d members; give the GUID of one: %s", text, len(found), strings.Join(found[:min(len(found), 8)], ", "))
}
