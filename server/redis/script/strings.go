package script

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openString() {
	library := m.library("string", map[string]lua.LGFunction{
		"byte": m.bytesOf, "char": m.char, "format": m.format, "rep": m.rep, "sub": m.sub,
		"find": m.find, "match": m.match, "gmatch": m.gmatch, "gfind": m.gmatch, "gsub": m.gsub,
		"len":     func(L *lua.LState) int { return pushNumber(L, len(argString(L, 1))) },
		"lower":   m.edit(func(data []byte) { shiftCase(data, 'A', 'a') }),
		"upper":   m.edit(func(data []byte) { shiftCase(data, 'a', 'A') }),
		"reverse": m.edit(slices.Reverse[[]byte]),
	})
	// gopher-lua's own arithmetic on strings would read "010" as octal.
	methods := m.metatable(map[string]lua.LGFunction{
		"__add": arithmetic(func(a, b float64) float64 { return a + b }),
		"__sub": arithmetic(func(a, b float64) float64 { return a - b }),
		"__mul": arithmetic(func(a, b float64) float64 { return a * b }),
		"__div": arithmetic(func(a, b float64) float64 { return a / b }),
		"__mod": arithmetic(func(a, b float64) float64 { return a - math.Floor(a/b)*b }),
		"__pow": arithmetic(math.Pow),
		"__unm": func(L *lua.LState) int { return pushNumber(L, -operand(L, 1)) },
	})
	methods.RawSetString("__index", library)
	m.main.SetMetatable(lua.LString(""), methods)
}

func arithmetic(f func(a, b float64) float64) lua.LGFunction {
	return func(L *lua.LState) int { return pushNumber(L, f(operand(L, 1), operand(L, 2))) }
}

func operand(L *lua.LState, i int) float64 {
	n, ok := toNumber(L.Get(i))
	if !ok {
		L.RaiseError("attempt to perform arithmetic on a %s value", L.Get(i).Type())
	}
	return n
}

func (m *machine) edit(change func([]byte)) lua.LGFunction {
	return func(L *lua.LState) int {
		b := m.buffer()
		b.add(argString(L, 1))
		change(b.data)
		return b.push(L)
	}
}

func shiftCase(data []byte, from, to byte) {
	for i, c := range data {
		if c-from < 26 {
			data[i] = c - from + to
		}
	}
}

// absolute turns an index that counts from the end into one that counts from 1.
func absolute(i int, s string) int {
	if i < 0 {
		return max(len(s)+i+1, 0)
	}
	return i
}

func between(s string, first, last int) string {
	first, last = max(absolute(first, s), 1), min(absolute(last, s), len(s))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

func (m *machine) sub(L *lua.LState) int {
	return push(L, m.part(between(argString(L, 1), argInt(L, 2), optInt(L, 3, -1))))
}

func (m *machine) bytesOf(L *lua.LState) int {
	first := optInt(L, 2, 1)
	s := between(argString(L, 1), first, optInt(L, 3, first))
	if len(s) >= maxUnpack {
		L.RaiseError("string slice too long")
	}
	m.work(len(s))
	for i := range len(s) {
		L.Push(lua.LNumber(s[i]))
	}
	return len(s)
}

func (m *machine) char(L *lua.LState) int {
	b := m.buffer()
	for i := 1; i <= L.GetTop(); i++ {
		c := argInt(L, i)
		if c < 0 || c > math.MaxUint8 {
			L.ArgError(i, "invalid value")
		}
		b.addBytes(byte(c))
	}
	return b.push(L)
}

func (m *machine) rep(L *lua.LState) int {
	s, count := argString(L, 1), max(argInt(L, 2), 0)
	m.charge(stringBytes + int(min(float64(len(s))*float64(count), MaxMemory)))
	return push(L, lua.LString(strings.Repeat(s, count)))
}

// directive is what follows a percent sign: flags, width, precision and verb.
var directive = regexp.MustCompile(`^([-+ #0]{0,5})(\d{0,2})(\.\d{0,2})?([cdiouxXeEfgGqs])`)

func (m *machine) format(L *lua.LState) int {
	const longestDirective = 11
	b, rest := m.buffer(), argString(L, 1)
	for arg := 2; ; {
		text, after, found := strings.Cut(rest, "%")
		b.add(text)
		if !found {
			return b.push(L)
		}
		if strings.HasPrefix(after, "%") {
			b.add("%")
			rest = after[1:]
			continue
		}
		d := directive.FindStringSubmatch(after[:min(len(after), longestDirective)])
		if d == nil {
			L.RaiseError("invalid option '%%%.1s' to 'format'", after)
		}
		L.CheckAny(arg)
		formatOne(L, b, arg, d[1], d[2], d[3], d[4])
		rest, arg = after[len(d[0]):], arg+1
	}
}

func formatOne(L *lua.LState, b *buffer, arg int, flags, width, precision, verb string) {
	spec := "%" + flags + width + precision
	switch verb {
	case "d", "i":
		b.add(fmt.Sprintf(spec+"d", toInteger(argNumber(L, arg))))
	case "u", "o", "x", "X":
		b.add(fmt.Sprintf(spec+strings.Replace(verb, "u", "d", 1), toUnsigned(argNumber(L, arg))))
	case "c":
		pad(b, string([]byte{byte(argInt(L, arg))}), flags, width)
	case "q":
		quote(b, argString(L, arg))
	case "s":
		s := argString(L, arg)
		if precision != "" {
			most, _ := strconv.Atoi(precision[1:]) // A lone point is 0.
			s = s[:min(len(s), most)]
		}
		pad(b, s, flags, width)
	default:
		n := argNumber(L, arg)
		if precision == "" {
			spec += ".6"
		}
		if math.IsInf(n, 0) || math.IsNaN(n) {
			pad(b, formatNumber(n, 0), flags, width)
		} else {
			b.add(fmt.Sprintf(spec+verb, n))
		}
	}
}

func toUnsigned(n float64) uint64 {
	if n >= 1<<63 && n < 1<<64 {
		return uint64(n)
	}
	return uint64(toInteger(n))
}

// pad counts bytes, where package fmt would count characters.
func pad(b *buffer, s, flags, width string) {
	least, _ := strconv.Atoi(width) // None is 0.
	left, right := strings.Repeat(" ", max(least-len(s), 0)), s
	if strings.Contains(flags, "-") {
		left, right = right, left
	}
	b.add(left)
	b.add(right)
}

func quote(b *buffer, s string) {
	b.add(`"`)
	for i := range len(s) {
		switch c := s[i]; c {
		case '"', '\\', '\n':
			b.addBytes('\\', c)
		case '\r':
			b.add(`\r`)
		case 0:
			b.add(`\000`)
		default:
			b.addBytes(c)
		}
	}
	b.add(`"`)
}
