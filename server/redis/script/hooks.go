package script

import (
	"math"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The names under which rewritten scripts call the hooks.
const (
	setHook    = "(set)"
	keyHook    = "(key)"
	madeHook   = "(made)"
	concatHook = "(concat)"
	boundHook  = "(for)"
	passHook   = "(return)"
)

// What gopher-lua's values take, in bytes.
const (
	stringBytes = 32
	objectBytes = 128
	// slotBytes covers an element of an array, a number in it, and the array's growth.
	slotBytes = 48
	// fieldBytes is for any other key, and hashBytes for the first one of a table.
	fieldBytes = 192
	hashBytes  = 768
	// spareHashBytes is what a table that was made empty takes at its first string key.
	spareHashBytes = 2560
	// boxBytes is the page of numbers that one result of arithmetic keeps alive.
	boxBytes = 256
)

const maxMetaChain = 100

// gopher-lua keeps each whole number below this in an array, with room for all before it.
// No list grows so long within the limit of memory, so a greater key is an ID or a date.
func init() { lua.MaxArrayIndex = MaxMemory / slotBytes }

// gopher-lua does not tell what a table takes, so these fields are looked at.
var arrayField, keysField, stringsField = tableField("array"), tableField("keys"), tableField("strdict")

func tableField(name string) int {
	field, _ := reflect.TypeFor[lua.LTable]().FieldByName(name)
	return field.Index[0]
}

func fieldOf(t *lua.LTable, field int) reflect.Value { return reflect.ValueOf(t).Elem().Field(field) }

func footprint(t *lua.LTable) int {
	keys := fieldOf(t, keysField).Len()
	return fieldOf(t, arrayField).Cap()*slotBytes + keys*fieldBytes + min(keys, 1)*hashBytes
}

// slotOf returns the place in an array that a key takes, or 0. All places before it are made too.
func slotOf(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

func (m *machine) hooks() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{
		setHook: m.set, keyHook: m.key, madeHook: m.made, concatHook: m.concat,
		passHook: (*lua.LState).GetTop,
		boundHook: func(L *lua.LState) int {
			n, ok := toNumber(L.Get(1))
			if !ok {
				L.RaiseError("'for' value must be a number")
			}
			return pushNumber(L, n)
		},
	}
}

// newTable has room for so many elements and fields.
func (m *machine) newTable(elements, fields int) *lua.LTable {
	m.charge(objectBytes + elements*slotBytes + fields*fieldBytes)
	return m.main.CreateTable(elements, fields)
}

// store is the only way by which a script changes a table.
func (m *machine) store(L *lua.LState, t *lua.LTable, key, value lua.LValue) {
	m.checkWritable(L, t)
	checkKey(L, key)
	if value == lua.LNil && t.RawGet(key) == lua.LNil {
		return
	}
	before := footprint(t)
	if gap := slotOf(key) - fieldOf(t, arrayField).Cap(); gap > 1 {
		m.charge(gap * slotBytes)
		before += gap * slotBytes
	}
	if key.Type() == lua.LTString && fieldOf(t, stringsField).IsNil() {
		m.charge(spareHashBytes)
	}
	t.RawSet(rebox(key), rebox(value))
	m.charge(max(footprint(t)-before, 0))
}

func checkKey(L *lua.LState, key lua.LValue) {
	if n, ok := key.(lua.LNumber); ok && math.IsNaN(float64(n)) {
		L.RaiseError("table index is NaN")
	}
	if key == lua.LNil {
		L.RaiseError("table index is nil")
	}
}

// rebox copies a number out of its page.
func rebox(v lua.LValue) lua.LValue {
	if n, ok := v.(lua.LNumber); ok {
		return lua.LNumber(math.Float64frombits(math.Float64bits(float64(n))))
	}
	return v
}

// checkWritable guards the libraries, which the next script gets too.
func (m *machine) checkWritable(L *lua.LState, t *lua.LTable) {
	if t.Metatable == m.sealed || t == m.env {
		refuseChange(L)
	}
}

func refuseChange(L *lua.LState) int {
	L.RaiseError("Attempt to modify a readonly table")
	return 0
}

func (m *machine) set(L *lua.LState) int {
	object, key, value := L.Get(1), L.Get(2), L.Get(3)
	for range maxMetaChain {
		t, ok := object.(*lua.LTable)
		if !ok {
			L.RaiseError("attempt to index a %s value", object.Type())
		}
		object = lua.LNil
		if t.Metatable != lua.LNil && t.RawGet(key) == lua.LNil {
			object = L.GetMetaField(t, "__newindex")
		}
		switch object.Type() {
		case lua.LTNil:
			m.store(L, t, key, value)
			return 0
		case lua.LTFunction:
			call(L, object, t, key, value)
			return 0
		}
	}
	L.RaiseError("loop in settable")
	return 0
}

// key pays for a computed key of a table's constructor.
func (m *machine) key(L *lua.LState) int {
	key := L.Get(1)
	checkKey(L, key)
	m.charge(spareHashBytes + slotOf(key)*slotBytes)
	return push(L, key)
}

// made pays for a new table or function, whose size the script's text or the stack bounds.
func (m *machine) made(L *lua.LState) int {
	switch v := L.Get(1).(type) {
	case *lua.LTable:
		values := fieldOf(v, arrayField).Len() + fieldOf(v, keysField).Len()
		m.charge(objectBytes + footprint(v) + values*boxBytes)
	case *lua.LFunction:
		m.charge(objectBytes + len(v.Upvalues)*(objectBytes+boxBytes))
	}
	return push(L, L.Get(1))
}

func (m *machine) concat(L *lua.LState) int {
	parts, size := make([]string, 0, 8), 0
	for i := 1; i <= L.GetTop(); i++ {
		s, ok := toString(L.Get(i))
		if !ok {
			return m.concatObjects(L)
		}
		parts, size = append(parts, s), size+len(s)
	}
	m.charge(stringBytes + size)
	return push(L, lua.LString(strings.Join(parts, "")))
}

func (m *machine) concatObjects(L *lua.LState) int {
	right := L.Get(-1)
	for i := L.GetTop() - 1; i > 0; i-- {
		left := L.Get(i)
		a, leftIsText := toString(left)
		b, rightIsText := toString(right)
		if leftIsText && rightIsText {
			m.charge(stringBytes + len(a) + len(b))
			right = lua.LString(a + b)
			continue
		}
		method := L.GetMetaField(left, "__concat")
		if method == lua.LNil {
			method = L.GetMetaField(right, "__concat")
		}
		switch {
		case method != lua.LNil:
			right = call(L, method, left, right)
		case leftIsText:
			L.RaiseError("attempt to concatenate a %s value", right.Type())
		default:
			L.RaiseError("attempt to concatenate a %s value", left.Type())
		}
	}
	return push(L, right)
}
