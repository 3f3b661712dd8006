package script

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openTable() {
	m.library("table", map[string]lua.LGFunction{
		"concat": m.join, "insert": m.insert, "remove": m.remove, "sort": m.sort, "maxn": m.maxn,
		"getn": func(L *lua.LState) int { return pushNumber(L, L.CheckTable(1).Len()) },
	})
}

func (m *machine) join(L *lua.LState) int {
	t, separator, b := L.CheckTable(1), "", m.buffer()
	if L.Get(2) != lua.LNil {
		separator = argString(L, 2)
	}
	for i, last := optInt(L, 3, 1), optInt(L, 4, t.Len()); i <= last; i++ {
		s, ok := toString(element(t, i))
		if !ok {
			L.RaiseError("invalid value (at index %d) in table for 'concat'", i)
		}
		b.add(s)
		if i < last {
			b.add(separator)
		}
	}
	return b.push(L)
}

func (m *machine) insert(L *lua.LState) int {
	t := L.CheckTable(1)
	end := t.Len() + 1
	place := end
	switch L.GetTop() {
	case 2:
	case 3:
		place = argInt(L, 2)
	default:
		L.RaiseError("wrong number of arguments to 'insert'")
	}
	for i := end; i > place; i-- {
		m.work(1)
		m.store(L, t, lua.LNumber(i), element(t, i-1))
	}
	m.store(L, t, lua.LNumber(place), L.Get(-1))
	return 0
}

func (m *machine) remove(L *lua.LState) int {
	t := L.CheckTable(1)
	m.checkWritable(L, t)
	length := t.Len()
	place := optInt(L, 2, length)
	if place < 1 || place > length {
		return 0
	}
	m.work((length - place) / 4)
	return push(L, t.Remove(place))
}

func (m *machine) maxn(L *lua.LState) int {
	var most lua.LNumber
	for key := range m.pairs(L.CheckTable(1)) {
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	}
	return pushNumber(L, float64(most))
}

func (m *machine) sort(L *lua.LState) int {
	t, less := L.CheckTable(1), L.Get(2)
	m.checkWritable(L, t)
	m.charge(16 * t.Len())
	values := make([]lua.LValue, t.Len())
	for i := range values {
		values[i] = t.RawGetInt(i + 1)
	}
	sort.Slice(values, func(i, j int) bool {
		m.work(1)
		if less == lua.LNil {
			return L.LessThan(values[i], values[j])
		}
		return lua.LVAsBool(call(L, less, values[i], values[j]))
	})
	for i, v := range values {
		t.RawSetInt(i+1, v)
	}
	return 0
}
