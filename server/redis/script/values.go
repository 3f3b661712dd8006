package script

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxNumeral bounds the text that may be a number, and with that the time to read it.
const maxNumeral = 1024

// parseNumber reads a number as C's strtod does.
func parseNumber(s string) (float64, bool) {
	if len(s) > maxNumeral || strings.Contains(s, "_") {
		return 0, false
	}
	s = strings.Trim(s, " \t\n\v\f\r")
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// formatNumber is C's %g.
func formatNumber(n float64, digits int) string {
	switch {
	case math.IsNaN(n):
		return "nan"
	case math.IsInf(n, 1):
		return "inf"
	case math.IsInf(n, -1):
		return "-inf"
	}
	return strconv.FormatFloat(n, 'g', digits, 64)
}

// toInteger is C's cast on x86, which Go leaves open for what does not fit.
func toInteger(n float64) int64 {
	if math.Abs(n) < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

func toNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

func toString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return formatNumber(float64(v), 14), true
	}
	return "", false
}

// textField returns a field of a table, if it is a string.
func textField(v lua.LValue, name string) (string, bool) {
	t, ok := v.(*lua.LTable)
	if !ok {
		return "", false
	}
	s, ok := t.RawGetString(name).(lua.LString)
	return string(s), ok
}

// element is t[i], for any i.
func element(t *lua.LTable, i int) lua.LValue {
	if i > 0 && i < lua.MaxArrayIndex {
		return t.RawGetInt(i)
	}
	return t.RawGet(lua.LNumber(i))
}

// pairs yields what a table holds. A step may pass over all its removed keys.
func (m *machine) pairs(t *lua.LTable) func(yield func(key, value lua.LValue) bool) {
	return func(yield func(key, value lua.LValue) bool) {
		m.work(footprint(t) / slotBytes)
		for key, value := t.Next(lua.LNil); key != lua.LNil && yield(key, value); {
			key, value = t.Next(key)
		}
	}
}

func argString(L *lua.LState, i int) string {
	s, ok := toString(L.Get(i))
	if !ok {
		L.TypeError(i, lua.LTString)
	}
	return s
}

func argNumber(L *lua.LState, i int) float64 {
	n, ok := toNumber(L.Get(i))
	if !ok {
		L.TypeError(i, lua.LTNumber)
	}
	return n
}

// argInt cuts a number to a range in which sums of indexes cannot overflow.
func argInt(L *lua.LState, i int) int {
	const bound = math.MaxInt / 4
	return int(min(max(toInteger(argNumber(L, i)), -bound), bound))
}

func optInt(L *lua.LState, i, absent int) int {
	if L.Get(i) == lua.LNil {
		return absent
	}
	return argInt(L, i)
}

func push(L *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		L.Push(v)
	}
	return len(values)
}

func pushNumber[T int | int32 | int64 | float64](L *lua.LState, n T) int {
	return push(L, lua.LNumber(n))
}

// part copies some of a string, which must not keep the rest alive.
func (m *machine) part(s string) lua.LValue {
	m.charge(stringBytes + len(s))
	return lua.LString(strings.Clone(s))
}

func (b *buffer) push(L *lua.LState) int { return push(L, lua.LString(b.String())) }

// call returns a function's first result.
func call(L *lua.LState, function lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(function)
	L.Call(push(L, args...), 1)
	result := L.Get(-1)
	L.Pop(1)
	return result
}
