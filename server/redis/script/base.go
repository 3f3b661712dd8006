package script

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxUnpack = 8000
	// maxProtected bounds the nesting of pcall.
	maxProtected = 100
)

func (m *machine) openBase() {
	next, nextIndex := m.main.NewFunction(nextPair), m.main.NewFunction(nextElement)
	m.main.SetFuncs(m.globals, map[string]lua.LGFunction{
		"assert": assert, "error": raise, "pcall": m.pcall, "xpcall": m.xpcall,
		"tonumber": tonumber, "tostring": m.tostring, "select": selectArgs, "unpack": m.unpack,
		"next": nextPair, "setmetatable": m.setmetatable,
		"type":         func(L *lua.LState) int { return push(L, lua.LString(L.CheckAny(1).Type().String())) },
		"pairs":        func(L *lua.LState) int { return push(L, next, L.CheckTable(1), lua.LNil) },
		"ipairs":       func(L *lua.LState) int { return push(L, nextIndex, L.CheckTable(1), lua.LNumber(0)) },
		"getmetatable": func(L *lua.LState) int { return push(L, L.GetMetatable(L.CheckAny(1))) },
		"rawequal":     func(L *lua.LState) int { return push(L, lua.LBool(L.CheckAny(1) == L.CheckAny(2))) },
		"rawget":       func(L *lua.LState) int { return push(L, L.CheckTable(1).RawGet(L.CheckAny(2))) },
		"rawset": func(L *lua.LState) int {
			m.store(L, L.CheckTable(1), L.CheckAny(2), L.CheckAny(3))
			return push(L, L.Get(1))
		},
		"collectgarbage": func(L *lua.LState) int { return pushNumber(L, 0) },
	})
	m.globals.RawSetString("_G", m.env)
	m.globals.RawSetString("_VERSION", lua.LString(lua.LuaVersion))
}

func assert(L *lua.LState) int {
	if lua.LVIsFalse(L.CheckAny(1)) {
		L.RaiseError("%s", L.OptString(2, "assertion failed!"))
	}
	return L.GetTop()
}

func raise(L *lua.LState) int {
	L.Error(L.Get(1), min(max(optInt(L, 2, 1), 0), 1))
	return 0
}

// thread returns the state for the next level of pcall. Each has its own, because an error
// makes gopher-lua cut all closures of a state off from the variables that they share.
func (m *machine) thread(L *lua.LState) *lua.LState {
	if m.depth == maxProtected {
		L.RaiseError("stack overflow")
	}
	if m.depth == len(m.threads) {
		m.charge(min(m.depth, 1) * stackBytes)
		steps := m.main.RemoveContext()
		thread, _ := m.main.NewThread()
		m.main.SetContext(steps)
		thread.SetContext(stepper{context.Background(), &m.meter})
		m.threads = append(m.threads, thread)
	}
	return m.threads[m.depth]
}

// try calls the first of L's arguments with those up to last. It leaves true and the
// results on L, or else returns the error.
func (m *machine) try(L *lua.LState, last int) (results int, raised lua.LValue) {
	L.CheckAny(1)
	thread := m.thread(L)
	defer thread.SetTop(0)
	for i := 1; i <= last; i++ {
		thread.Push(L.Get(i))
	}
	m.depth++
	failure := m.protect(thread, last-1, lua.MultRet)
	m.depth--
	if failure != nil {
		m.work(len(failure.StackTrace))
		return 0, failure.Object
	}
	L.Push(lua.LTrue)
	for i := 1; i <= thread.GetTop(); i++ {
		L.Push(thread.Get(i))
	}
	return thread.GetTop() + 1, nil
}

func (m *machine) pcall(L *lua.LState) int {
	results, raised := m.try(L, L.GetTop())
	if raised == nil {
		return results
	}
	if message, ok := textField(raised, "err"); ok {
		raised = lua.LString(message)
	}
	return push(L, lua.LFalse, raised)
}

func (m *machine) xpcall(L *lua.LState) int {
	handler := L.CheckAny(2)
	results, raised := m.try(L, 1)
	if raised == nil {
		return results
	}
	return push(L, lua.LFalse, call(L, handler, raised))
}

func tonumber(L *lua.LState) int {
	base := optInt(L, 2, 10)
	if base < 2 || base > 36 {
		L.ArgError(2, "base out of range")
	}
	n, ok := toNumber(L.CheckAny(1))
	if base != 10 {
		digits := argString(L, 1)
		digits = strings.ToLower(strings.TrimSpace(digits[:min(len(digits), maxNumeral)]))
		if base == 16 {
			digits = strings.TrimPrefix(digits, "0x")
		}
		whole, err := strconv.ParseUint(digits, base, 64)
		n, ok = float64(whole), err == nil
	}
	if !ok {
		return push(L, lua.LNil)
	}
	return pushNumber(L, n)
}

// describe numbers objects, so that it gives no address away.
func (m *machine) describe(v lua.LValue) string {
	if s, ok := toString(v); ok {
		return s
	}
	if v == lua.LNil || v.Type() == lua.LTBool {
		return v.String()
	}
	if m.numbers[v] == 0 {
		m.charge(fieldBytes)
		m.numbers[v] = len(m.numbers) + 1
	}
	return fmt.Sprintf("%s: 0x%08x", v.Type(), m.numbers[v])
}

func (m *machine) tostring(L *lua.LState) int {
	v := L.CheckAny(1)
	if method := L.GetMetaField(v, "__tostring"); method != lua.LNil {
		return push(L, call(L, method, v))
	}
	m.charge(2 * stringBytes)
	return push(L, lua.LString(m.describe(v)))
}

func selectArgs(L *lua.LState) int {
	count := L.GetTop() - 1
	if L.Get(1) == lua.LString("#") {
		return pushNumber(L, count)
	}
	first := argInt(L, 1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		L.ArgError(1, "index out of range")
	}
	return max(count-first+1, 0)
}

func (m *machine) unpack(L *lua.LState) int {
	t := L.CheckTable(1)
	first, last := optInt(L, 2, 1), optInt(L, 3, t.Len())
	count := max(last-first+1, 0)
	if count >= maxUnpack {
		L.RaiseError("too many results to unpack")
	}
	m.work(count)
	for i := first; i <= last; i++ {
		L.Push(element(t, i))
	}
	return count
}

func nextPair(L *lua.LState) int {
	key, value := L.CheckTable(1).Next(L.Get(2))
	if key == lua.LNil {
		return push(L, key)
	}
	return push(L, key, value)
}

func nextElement(L *lua.LState) int {
	i := argInt(L, 2) + 1
	value := element(L.CheckTable(1), i)
	if value == lua.LNil {
		return 0
	}
	return push(L, lua.LNumber(i), value)
}

func (m *machine) setmetatable(L *lua.LState) int {
	t := L.CheckTable(1)
	L.CheckTypes(2, lua.LTNil, lua.LTTable)
	m.checkWritable(L, t)
	if L.GetMetaField(t, "__metatable") != lua.LNil {
		L.RaiseError("cannot change a protected metatable")
	}
	t.Metatable = L.Get(2)
	return push(L, t)
}
