package rpc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errNotText = errors.New(`it has bytes that are not UTF-8; give those in "key_base64" or "value_base64"`)

// checkExact refuses a flat and valid JSON object that package json would change as it
// decodes: that replaces what is not Unicode, and keeps only the last of two like fields.
func checkExact(object []byte) error {
	if !utf8.Valid(object) {
		return errNotText
	}
	var fields []string
	for rest := object; ; {
		_, after, found := bytes.Cut(rest, []byte(`"`))
		if !found {
			return nil
		}
		length, err := stringLength(after)
		if err != nil {
			return err
		}
		rest = bytes.TrimSpace(after[length+1:])
		if rest[0] != ':' {
			continue
		}
		field := strings.ToLower(string(after[:length]))
		if slices.Contains(fields, field) {
			return fmt.Errorf("%q is given twice; give each key an object of its own", field)
		}
		fields = append(fields, field)
	}
}

// stringLength finds the quote that ends a valid string. It refuses half a surrogate pair,
// which is how Python writes a byte that is not UTF-8.
func stringLength(text []byte) (n int, err error) {
	const escape = len(`\u0000`)
	for text[n] != '"' {
		switch {
		case text[n] != '\\':
			n++
		case !utf16.IsSurrogate(escaped(text[n:])):
			n += 2
		case utf16.DecodeRune(escaped(text[n:]), escaped(text[n+escape:])) == utf8.RuneError:
			return 0, errNotText
		default:
			n += 2 * escape
		}
	}
	return n, nil
}

// escaped returns the XXXX of a text that starts with \uXXXX, and otherwise 0.
func escaped(text []byte) rune {
	digits, found := bytes.CutPrefix(text, []byte(`\u`))
	if !found {
		return 0
	}
	code, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
	return rune(code)
}
