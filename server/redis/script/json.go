package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

// The bytes that JSON escapes by a letter, and those letters.
const (
	jsonEscaped = "\"\\/\b\f\n\r\t"
	jsonLetters = `"\/bfnrt`
)

// openJSON does without encoding/json, which changes bytes that are not UTF-8.
func (m *machine) openJSON() {
	m.library("cjson", map[string]lua.LGFunction{
		"encode": func(L *lua.LState) int {
			e := jsonEncoder{m, L, m.buffer()}
			e.value(L.CheckAny(1), 0)
			return e.out.push(L)
		},
		"decode": func(L *lua.LState) int {
			d := jsonDecoder{machine: m, L: L, text: argString(L, 1)}
			v := d.value(0)
			if d.skipSpace(); d.at < len(d.text) {
				d.fail("the end")
			}
			return push(L, v)
		},
	}).RawSetString("null", m.null)
}

// shape counts a table's keys, and returns the greatest if all are whole numbers from 1.
func (m *machine) shape(t *lua.LTable) (count, last int, list bool) {
	list = true
	for key := range m.pairs(t) {
		n, _ := key.(lua.LNumber)
		count++
		list = list && n >= 1 && n <= math.MaxInt32 && n == lua.LNumber(int(n))
		if list {
			last = max(last, int(n))
		}
	}
	return count, last, list
}

type jsonEncoder struct {
	*machine
	L   *lua.LState
	out *buffer
}

func (e jsonEncoder) value(v lua.LValue, depth int) {
	switch v := v.(type) {
	case lua.LString:
		e.text(string(v))
	case lua.LNumber:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			e.L.RaiseError("Cannot serialise number: must not be NaN or Inf")
		}
		e.out.add(e.describe(v))
	case lua.LBool:
		e.out.add(v.String())
	case *lua.LTable:
		e.table(v, depth+1)
	case *lua.LFunction:
		e.L.RaiseError("Cannot serialise function: type not supported")
	default:
		e.out.add("null")
	}
}

func (e jsonEncoder) text(s string) {
	e.out.reserve(len(s) + 2)
	e.out.add(`"`)
	for i := range len(s) {
		switch c, n := s[i], strings.IndexByte(jsonEscaped, s[i]); {
		case n >= 0:
			e.out.addBytes('\\', jsonLetters[n])
		case c < ' ' || c == 0x7f:
			e.out.add(fmt.Sprintf(`\u%04x`, c))
		default:
			e.out.addBytes(c)
		}
	}
	e.out.add(`"`)
}

func (e jsonEncoder) table(t *lua.LTable, depth int) {
	if depth > maxDepth {
		e.L.RaiseError("Cannot serialise, excessive nesting (%d)", depth)
	}
	count, last, list := e.shape(t)
	switch {
	case count == 0:
		e.out.add("{}")
	case !list:
		e.object(t, depth)
	case last > 10 && last > 2*count:
		e.L.RaiseError("Cannot serialise table: excessively sparse array")
	default:
		for i, before := 1, "["; i <= last; i, before = i+1, "," {
			e.out.add(before)
			e.value(element(t, i), depth)
		}
		e.out.add("]")
	}
}

func (e jsonEncoder) object(t *lua.LTable, depth int) {
	before := "{"
	for key, value := range e.pairs(t) {
		name, ok := toString(key)
		if !ok {
			e.L.RaiseError("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		e.out.add(before)
		e.text(name)
		e.out.add(":")
		e.value(value, depth)
		before = ","
	}
	e.out.add("}")
}

type jsonDecoder struct {
	*machine
	L    *lua.LState
	text string
	at   int
}

func (d *jsonDecoder) fail(wanted string) {
	d.L.RaiseError("Expected %s but found invalid token at character %d", wanted, d.at+1)
}

// span passes over bytes of a set, and returns them.
func (d *jsonDecoder) span(set string) string {
	start := d.at
	for d.at < len(d.text) && strings.IndexByte(set, d.text[d.at]) >= 0 {
		d.at++
	}
	d.work(1 + d.at - start)
	return d.text[start:d.at]
}

func (d *jsonDecoder) skipSpace() { d.span(" \t\r\n") }

// take passes over a token, if it is next.
func (d *jsonDecoder) take(token string) bool {
	d.skipSpace()
	found := strings.HasPrefix(d.text[d.at:], token)
	if found {
		d.at += len(token)
	}
	return found
}

func (d *jsonDecoder) need(token string) {
	if !d.take(token) {
		d.fail(token)
	}
}

func (d *jsonDecoder) value(depth int) lua.LValue {
	switch {
	case depth > maxDepth:
		d.L.RaiseError("Found too many nested data structures (%d) at character %d", depth, d.at)
	case d.take(`"`):
		return d.quoted()
	case d.take("["):
		return d.container("]", depth+1)
	case d.take("{"):
		return d.container("}", depth+1)
	case d.take("true"):
		return lua.LTrue
	case d.take("false"):
		return lua.LFalse
	case d.take("null"):
		return d.null
	}
	n, ok := parseNumber(d.span("+-.0123456789eE"))
	if !ok {
		d.fail("value")
	}
	return lua.LNumber(n)
}

func (d *jsonDecoder) container(end string, depth int) lua.LValue {
	t := d.newTable(1, 1)
	for i := 1; !d.take(end); i++ {
		if i > 1 {
			d.need(",")
		}
		var key lua.LValue = lua.LNumber(i)
		if end == "}" {
			d.need(`"`)
			key = d.quoted()
			d.need(":")
		}
		d.store(d.L, t, key, d.value(depth))
	}
	return t
}

func (d *jsonDecoder) quoted() lua.LValue {
	for b := d.buffer(); ; {
		n := strings.IndexAny(d.text[d.at:], `"\`)
		if n < 0 {
			d.fail("the end of a string")
		}
		plain := d.text[d.at : d.at+n]
		d.at += n + 1
		if d.text[d.at-1] == '"' && len(b.data) == 0 {
			return d.part(plain)
		}
		b.add(plain)
		if d.text[d.at-1] == '"' {
			return lua.LString(b.String())
		}
		d.unescape(b)
	}
}

func (d *jsonDecoder) unescape(b *buffer) {
	if d.at < len(d.text) {
		if n := strings.IndexByte(jsonLetters, d.text[d.at]); n >= 0 {
			d.at++
			b.addBytes(jsonEscaped[n])
			return
		}
	}
	r := d.codeUnit("u")
	if utf16.IsSurrogate(r) {
		r = utf16.DecodeRune(r, d.codeUnit(`\u`))
		if r == utf8.RuneError {
			d.fail("a surrogate pair")
		}
	}
	b.add(string(r))
}

func (d *jsonDecoder) codeUnit(prefix string) rune {
	digits, ok := strings.CutPrefix(d.text[d.at:], prefix)
	unit, err := strconv.ParseUint(digits[:min(len(digits), 4)], 16, 16)
	if !ok || len(digits) < 4 || err != nil {
		d.fail("an escape code")
	}
	d.at += len(prefix) + 4
	return rune(unit)
}
