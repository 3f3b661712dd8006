package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// The first bytes of MessagePack's values. Those for wider numbers and lengths follow each.
const (
	packMap, packArray, packText = 0x80, 0x90, 0xa0
	packNil, packFalse, packTrue = 0xc0, 0xc2, 0xc3
	packBinary8                  = 0xc4
	packFloat32, packFloat64     = 0xca, 0xcb
	packUint8, packInt8          = 0xcc, 0xd0
	packText8                    = 0xd9
	packArray16, packMap16       = 0xdc, 0xde
	packNegative                 = 0xe0

	// maxPackDepth is where Redis writes nil in place of a table.
	maxPackDepth = 16
)

func (m *machine) openMsgpack() {
	m.library("cmsgpack", map[string]lua.LGFunction{
		"pack": func(L *lua.LState) int {
			L.CheckAny(1)
			b := m.buffer()
			for i := 1; i <= L.GetTop(); i++ {
				m.pack(b, L.Get(i), 0)
			}
			return b.push(L)
		},
		"unpack": func(L *lua.LState) (count int) {
			for u := (&unpacker{m, L, argString(L, 1)}); u.rest != ""; count++ {
				L.Push(u.value(0))
			}
			return count
		},
	})
}

// addInteger writes the low bytes of n, the highest first.
func (b *buffer) addInteger(n uint64, size int) {
	for i := size - 1; i >= 0; i-- {
		b.addBytes(byte(n >> (8 * i)))
	}
}

// addTagged writes n in the least size, from the given one on, that holds magnitude.
func (b *buffer) addTagged(tag byte, size int, n, magnitude uint64) {
	for size < 8 && magnitude>>(8*size) != 0 {
		tag, size = tag+1, 2*size
	}
	b.addBytes(tag)
	b.addInteger(n, size)
}

// addLength writes a length in the first byte itself, if it is below limit.
func (b *buffer) addLength(n, limit int, short, long byte, size int) {
	if n < limit {
		b.addBytes(short + byte(n))
	} else {
		b.addTagged(long, size, uint64(n), uint64(n))
	}
}

func (m *machine) pack(b *buffer, v lua.LValue, depth int) {
	t, isTable := v.(*lua.LTable)
	switch {
	case v == lua.LTrue:
		b.addBytes(packTrue)
	case v == lua.LFalse:
		b.addBytes(packFalse)
	case v.Type() == lua.LTNumber:
		packNumber(b, float64(v.(lua.LNumber)))
	case v.Type() == lua.LTString:
		b.addLength(len(v.String()), 32, packText, packText8, 1)
		b.add(v.String())
	case isTable && depth < maxPackDepth:
		m.packTable(b, t, depth+1)
	default:
		b.addBytes(packNil)
	}
}

func packNumber(b *buffer, n float64) {
	switch whole := toInteger(n); {
	case float64(whole) != n && float64(float32(n)) == n:
		b.addBytes(packFloat32)
		b.addInteger(uint64(math.Float32bits(float32(n))), 4)
	case float64(whole) != n:
		b.addBytes(packFloat64)
		b.addInteger(math.Float64bits(n), 8)
	case whole >= -32 && whole < 128:
		b.addBytes(byte(whole))
	case whole > 0:
		b.addTagged(packUint8, 1, uint64(whole), uint64(whole))
	default:
		b.addTagged(packInt8, 1, uint64(whole), uint64(^whole)<<1)
	}
}

func (m *machine) packTable(b *buffer, t *lua.LTable, depth int) {
	count, last, list := m.shape(t)
	if list && count == last {
		b.addLength(count, 16, packArray, packArray16, 2)
		for i := 1; i <= count; i++ {
			m.pack(b, element(t, i), depth)
		}
		return
	}
	b.addLength(count, 16, packMap, packMap16, 2)
	for key, value := range m.pairs(t) {
		m.pack(b, key, depth)
		m.pack(b, value, depth)
	}
}

// unpacker reads binary data from its front.
type unpacker struct {
	*machine
	L    *lua.LState
	rest string
}

func (u *unpacker) take(size uint64) string {
	u.work(1)
	if size > uint64(len(u.rest)) {
		u.L.RaiseError("Missing bytes in input.")
	}
	taken := u.rest[:size]
	u.rest = u.rest[size:]
	return taken
}

func (u *unpacker) integer(size uint64) uint64 { return bigEndian([]byte(u.take(size))) }

func bigEndian(data []byte) (n uint64) {
	for _, c := range data {
		n = n<<8 | uint64(c)
	}
	return n
}

// signed reads the low bytes of n in two's complement.
func signed(n uint64, size int) int64 {
	spare := 64 - 8*min(size, 8)
	return int64(n<<spare) >> spare
}

func (u *unpacker) value(depth int) lua.LValue {
	switch tag := u.integer(1); {
	case depth > maxDepth:
	case tag < packMap || tag >= packNegative:
		return lua.LNumber(int8(tag))
	case tag < packText:
		return u.table(tag%16, tag < packArray, depth+1)
	case tag < packNil:
		return u.part(u.take(tag - packText))
	case tag == packNil:
		return lua.LNil
	case tag == packFalse || tag == packTrue:
		return lua.LBool(tag == packTrue)
	case tag == packFloat32:
		return lua.LNumber(math.Float32frombits(uint32(u.integer(4))))
	case tag == packFloat64:
		return lua.LNumber(math.Float64frombits(u.integer(8)))
	case tag-packUint8 < 4:
		return lua.LNumber(u.integer(1 << (tag - packUint8)))
	case tag-packInt8 < 4:
		return lua.LNumber(signed(u.integer(1<<(tag-packInt8)), 1<<(tag-packInt8)))
	case tag-packBinary8 < 3:
		return u.part(u.take(u.integer(1 << (tag - packBinary8))))
	case tag-packText8 < 3:
		return u.part(u.take(u.integer(1 << (tag - packText8))))
	case tag >= packArray16:
		return u.table(u.integer(2<<(tag%2)), tag >= packMap16, depth+1)
	}
	u.L.RaiseError("Bad data format in input.")
	return nil
}

func (u *unpacker) table(count uint64, keyed bool, depth int) lua.LValue {
	t := u.newTable(1, 1)
	for i := range count {
		var key lua.LValue = lua.LNumber(i + 1)
		if keyed {
			key = u.value(depth)
		}
		u.store(u.L, t, key, u.value(depth))
	}
	return t
}
