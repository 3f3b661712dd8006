package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }

// inClass tests c against the letter after a percent sign.
func inClass(name, c byte) bool {
	if !isLetter(name) {
		return name == c
	}
	var in bool
	switch name | 0x20 {
	case 'a':
		in = isLetter(c)
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = isDigit(c)
	case 'l':
		in = c-'a' < 26
	case 'p':
		in = c > ' ' && c < 0x7f && !isLetter(c) && !isDigit(c)
	case 's':
		in = c == ' ' || c >= '\t' && c <= '\r'
	case 'u':
		in = c-'A' < 26
	case 'w':
		in = isLetter(c) || isDigit(c)
	case 'x':
		in = isDigit(c) || c|0x20-'a' < 6
	case 'z':
		in = c == 0
	default:
		return name == c
	}
	return in == (name >= 'a')
}

// inSet tests c against a set with its brackets.
func inSet(set string, c byte) bool {
	items, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for in := false; items != ""; {
		switch {
		case items[0] == '%' && len(items) > 1:
			in, items = inClass(items[1], c), items[2:]
		case len(items) > 2 && items[1] == '-':
			in, items = items[0] <= c && c <= items[2], items[3:]
		default:
			in, items = items[0] == c, items[1:]
		}
		if in {
			return !negated
		}
	}
	return negated
}

// newMatcher takes the text and the pattern from a function's first arguments.
func (m *machine) newMatcher(L *lua.LState) (p *matcher, anchored bool) {
	p = &matcher{machine: m, L: L, text: argString(L, 1)}
	p.pattern, anchored = strings.CutPrefix(argString(L, 2), "^")
	return p, anchored
}

// search returns the first match that starts at from or later.
func (p *matcher) search(from int, anchored bool) (start, end int) {
	for start = from; start <= len(p.text); start++ {
		end = p.matchAt(start)
		if end != noMatch || anchored {
			return start, end
		}
	}
	return start, noMatch
}

// captured returns capture n. Without any, the first is the whole match.
func (p *matcher) captured(n, start, end int) lua.LValue {
	c := capture{start, end}
	switch {
	case n < len(p.captures):
		c = p.captures[n]
	case n > 0:
		p.L.RaiseError("invalid capture index")
	}
	switch c.end {
	case stillOpen:
		p.L.RaiseError("unfinished capture")
	case onlyPosition:
		return lua.LNumber(c.start + 1)
	}
	return p.part(p.text[c.start:c.end])
}

func (p *matcher) allCaptured(least, start, end int) []lua.LValue {
	values := make([]lua.LValue, max(len(p.captures), least))
	for n := range values {
		values[n] = p.captured(n, start, end)
	}
	return values
}

func startOf(L *lua.LState, text string) int {
	return min(max(absolute(optInt(L, 3, 1), text)-1, 0), len(text))
}

func (m *machine) find(L *lua.LState) int {
	if L.ToBool(4) {
		return m.findPlain(L)
	}
	p, anchored := m.newMatcher(L)
	start, end := p.search(startOf(L, p.text), anchored)
	if end == noMatch {
		return push(L, lua.LNil)
	}
	return push(L, lua.LNumber(start+1), lua.LNumber(end)) + push(L, p.allCaptured(0, start, end)...)
}

// findPlain does without strings.Index, which some inputs keep busy for minutes.
func (m *machine) findPlain(L *lua.LState) int {
	text, wanted := argString(L, 1), argString(L, 2)
	for at := startOf(L, text); at+len(wanted) <= len(text); at++ {
		m.work(1 + len(wanted)/bytesPerStep)
		if strings.HasPrefix(text[at:], wanted) {
			return push(L, lua.LNumber(at+1), lua.LNumber(at+len(wanted)))
		}
	}
	return push(L, lua.LNil)
}

func (m *machine) match(L *lua.LState) int {
	p, anchored := m.newMatcher(L)
	start, end := p.search(startOf(L, p.text), anchored)
	if end == noMatch {
		return push(L, lua.LNil)
	}
	return push(L, p.allCaptured(1, start, end)...)
}

func (m *machine) gmatch(L *lua.LState) int {
	m.charge(2*objectBytes + maxCaptures*16)
	p, from := &matcher{machine: m, text: argString(L, 1), pattern: argString(L, 2)}, 0
	return push(L, L.NewFunction(func(L *lua.LState) int {
		p.L = L
		start, end := p.search(from, false)
		if end == noMatch {
			return 0
		}
		from = max(end, start+1)
		return push(L, p.allCaptured(1, start, end)...)
	}))
}

func (m *machine) gsub(L *lua.LState) int {
	p, anchored := m.newMatcher(L)
	L.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	most := optInt(L, 4, len(p.text)+1)
	if anchored {
		most = min(most, 1)
	}
	b, copied, count := m.buffer(), 0, 0
	for from := 0; count < most; count++ {
		start, end := p.search(from, anchored)
		if end == noMatch {
			break
		}
		b.add(p.text[copied:start])
		p.replace(b, L.Get(3), start, end)
		copied, from = end, max(end, start+1)
	}
	b.add(p.text[copied:])
	return b.push(L) + pushNumber(L, count)
}

func (p *matcher) replace(b *buffer, with lua.LValue, start, end int) {
	if template, ok := toString(with); ok {
		p.expand(b, template, start, end)
		return
	}
	var value lua.LValue
	if with.Type() == lua.LTTable {
		value = p.L.GetTable(with, p.captured(0, start, end))
	} else {
		value = call(p.L, with, p.allCaptured(1, start, end)...)
	}
	switch s, ok := toString(value); {
	case ok:
		b.add(s)
	case lua.LVIsFalse(value):
		b.add(p.text[start:end])
	default:
		p.L.RaiseError("invalid replacement value (a %s)", value.Type())
	}
}

func (p *matcher) expand(b *buffer, template string, start, end int) {
	for {
		text, rest, _ := strings.Cut(template, "%")
		b.add(text)
		switch {
		case rest == "":
			return
		case rest[0] == '0':
			b.add(p.text[start:end])
		case isDigit(rest[0]):
			b.add(p.describe(p.captured(int(rest[0]-'1'), start, end)))
		default:
			b.add(rest[:1])
		}
		template = rest[1:]
	}
}
