package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures = 32
	noMatch     = -1
	// These stand for the end of a capture.
	stillOpen    = -1
	onlyPosition = -2
)

// matcher tries a Lua pattern on a text, and counts each step that it takes.
type matcher struct {
	*machine
	L             *lua.LState
	text, pattern string
	captures      []capture
	nesting       int
}

type capture struct{ start, end int }

// matchAt returns the end of a match that starts at the given place.
func (p *matcher) matchAt(start int) int {
	p.captures, p.nesting = p.captures[:0], 0
	return p.try(start, 0)
}

// try matches the pattern from i on against the text from at on.
func (p *matcher) try(at, i int) int {
	p.nesting++
	if p.nesting > maxDepth {
		p.L.RaiseError("pattern too complex")
	}
	for at != noMatch && i < len(p.pattern) {
		p.work(1)
		at, i = p.step(at, i)
	}
	p.nesting--
	return at
}

// step matches one item. One that may have to go back matches all the rest too.
func (p *matcher) step(at, i int) (end, next int) {
	rest, done := p.pattern[i:], len(p.pattern)
	switch {
	case strings.HasPrefix(rest, "()"):
		return p.open(at, i+2, onlyPosition), done
	case rest[0] == '(':
		return p.open(at, i+1, stillOpen), done
	case rest[0] == ')':
		return p.close(at, i+1), done
	case rest == "$":
		return only(at, at == len(p.text)), done
	case strings.HasPrefix(rest, "%b"):
		return p.balanced(at, rest[2:]), i + 4
	case strings.HasPrefix(rest, "%f"):
		return p.frontier(at, i+2)
	case len(rest) > 1 && rest[0] == '%' && isDigit(rest[1]):
		return p.again(at, int(rest[1])-'1'), i + 2
	}
	class := p.class(i)
	next = i + len(class)
	switch p.pattern[next:min(next+1, done)] {
	case "*":
		return p.longest(class, at, 0, len(p.text), next+1), done
	case "+":
		return p.longest(class, at, 1, len(p.text), next+1), done
	case "?":
		return p.longest(class, at, 0, 1, next+1), done
	case "-":
		return p.shortest(class, at, next+1), done
	}
	return only(at+1, p.fits(class, at)), next
}

func only(end int, matches bool) int {
	if matches {
		return end
	}
	return noMatch
}

func (p *matcher) longest(class string, at, least, most, next int) int {
	count := 0
	for count < most && p.fits(class, at+count) {
		count++
	}
	for ; count >= least; count-- {
		if end := p.try(at+count, next); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (p *matcher) shortest(class string, at, next int) int {
	for ; ; at++ {
		if end := p.try(at, next); end != noMatch || !p.fits(class, at) {
			return end
		}
	}
}

func (p *matcher) open(at, next, kind int) int {
	if len(p.captures) == maxCaptures {
		p.L.RaiseError("too many captures")
	}
	p.captures = append(p.captures, capture{at, kind})
	end := p.try(at, next)
	if end == noMatch {
		p.captures = p.captures[:len(p.captures)-1]
	}
	return end
}

func (p *matcher) close(at, next int) int {
	n := len(p.captures) - 1
	for n >= 0 && p.captures[n].end != stillOpen {
		n--
	}
	if n < 0 {
		p.L.RaiseError("invalid pattern capture")
	}
	p.captures[n].end = at
	end := p.try(at, next)
	if end == noMatch {
		p.captures[n].end = stillOpen
	}
	return end
}

func (p *matcher) again(at, n int) int {
	if n < 0 || n >= len(p.captures) || p.captures[n].end == stillOpen {
		p.L.RaiseError("invalid capture index")
	}
	c := p.captures[n]
	if c.end == onlyPosition {
		return noMatch
	}
	p.work((c.end - c.start) / bytesPerStep)
	return only(at+c.end-c.start, strings.HasPrefix(p.text[at:], p.text[c.start:c.end]))
}

func (p *matcher) balanced(at int, pair string) int {
	if len(pair) < 2 {
		p.L.RaiseError("unbalanced pattern")
	}
	if !strings.HasPrefix(p.text[at:], pair[:1]) {
		return noMatch
	}
	for depth, i := 1, at+1; i < len(p.text); i++ {
		p.work(1)
		switch p.text[i] {
		case pair[1]:
			depth--
		case pair[0]:
			depth++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return noMatch
}

func (p *matcher) frontier(at, i int) (end, next int) {
	if !strings.HasPrefix(p.pattern[i:], "[") {
		p.L.RaiseError("missing '[' after '%%f' in pattern%s", "")
	}
	var before, after byte
	if at > 0 {
		before = p.text[at-1]
	}
	if at < len(p.text) {
		after = p.text[at]
	}
	set := p.class(i)
	return only(at, !inSet(set, before) && inSet(set, after)), i + len(set)
}

// class returns the item at i that stands for one byte.
func (p *matcher) class(i int) string {
	rest := p.pattern[i:]
	switch {
	case rest == "%":
		p.L.RaiseError("malformed pattern (ends with '%s')", rest)
	case rest[0] == '%':
		return rest[:2]
	case rest[0] != '[':
		return rest[:1]
	}
	first := len(rest) - len(strings.TrimPrefix(rest[1:], "^"))
	for j := first; j < len(rest); j++ {
		p.work(1)
		if rest[j] == '%' {
			j++
		} else if rest[j] == ']' && j > first {
			return rest[:j+1]
		}
	}
	p.L.RaiseError("malformed pattern (missing ']')")
	return ""
}

func (p *matcher) fits(class string, at int) bool {
	p.work(len(class))
	if at >= len(p.text) {
		return false
	}
	switch c := p.text[at]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(class[1], c)
	case '[':
		return inSet(class, c)
	default:
		return class[0] == c
	}
}
