package script

import (
	"iter"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// field is one item of a format of the library struct.
type field struct {
	letter    byte
	size      int
	bigEndian bool
	// align is what its offset must be a multiple of.
	align int
}

var fieldSizes = map[byte]int{
	'b': 1, 'B': 1, 'h': 2, 'H': 2, 'i': 4, 'I': 4, 'l': 8, 'L': 8, 'T': 8, 'f': 4, 'd': 8,
	'x': 1, 'c': 1, 's': 0, '!': 8, '<': 0, '>': 0, '=': 0, ' ': 0,
}

func (f field) padding(offset int) int { return (f.align - offset%f.align) % f.align }

func (m *machine) openStruct() {
	m.library("struct", map[string]lua.LGFunction{"pack": m.packStruct, "unpack": m.unpackStruct, "size": m.structSize})
}

// fields reads the format that is a function's first argument.
func (m *machine) fields(L *lua.LState) iter.Seq[field] {
	return func(yield func(field) bool) {
		big, align := false, 1
		for format := argString(L, 1); format != ""; {
			var f field
			f, format = nextField(L, format)
			m.work(1)
			switch f.letter {
			case '<', '>', '=':
				big = f.letter == '>'
			case '!':
				align = max(f.size, 1)
			case ' ':
			default:
				f.bigEndian, f.align = big, 1
				if f.letter != 'c' {
					f.align = max(min(f.size, align), 1)
				}
				if !yield(f) {
					return
				}
			}
		}
	}
}

func nextField(L *lua.LState, format string) (f field, rest string) {
	size, known := fieldSizes[format[0]]
	if !known {
		L.ArgError(1, "invalid format option '"+format[:1]+"'")
	}
	f, rest = field{letter: format[0], size: size}, format[1:]
	if strings.IndexByte("iIc!", f.letter) >= 0 && rest != "" && isDigit(rest[0]) {
		for f.size = 0; rest != "" && isDigit(rest[0]); rest = rest[1:] {
			f.size = min(10*f.size+int(rest[0]-'0'), MaxMemory)
		}
	}
	if f.letter != 'c' && f.size > 8 {
		L.RaiseError("integral size %d is larger than limit of 8", f.size)
	}
	return f, rest
}

func (m *machine) structSize(L *lua.LState) int {
	size := 0
	for f := range m.fields(L) {
		if f.size == 0 {
			L.ArgError(1, "options 'c0' and 's' have no fixed size")
		}
		size += f.padding(size) + f.size
	}
	return pushNumber(L, size)
}

func (m *machine) packStruct(L *lua.LState) int {
	b, arg := m.buffer(), 2
	for f := range m.fields(L) {
		b.addInteger(0, f.padding(len(b.data)))
		switch f.letter {
		case 'x':
			b.addBytes(0)
			continue
		case 's':
			b.add(argString(L, arg))
			b.addBytes(0)
		case 'c':
			s := argString(L, arg)
			if len(s) < f.size {
				L.ArgError(arg, "string too short")
			}
			if f.size > 0 {
				s = s[:f.size]
			}
			b.add(s)
		default:
			b.addInteger(f.encode(argNumber(L, arg)), f.size)
			f.order(b.data[len(b.data)-f.size:])
		}
		arg++
	}
	return b.push(L)
}

// order turns bytes with the highest first into the field's order, or back.
func (f field) order(data []byte) {
	if !f.bigEndian {
		slices.Reverse(data)
	}
}

func (f field) encode(n float64) uint64 {
	switch f.letter {
	case 'f':
		return uint64(math.Float32bits(float32(n)))
	case 'd':
		return math.Float64bits(n)
	}
	return toUnsigned(n)
}

func (f field) decode(data []byte) float64 {
	f.order(data)
	switch n := bigEndian(data); {
	case f.letter == 'f':
		return float64(math.Float32frombits(uint32(n)))
	case f.letter == 'd':
		return math.Float64frombits(n)
	case f.letter >= 'a':
		return float64(signed(n, f.size))
	default:
		return float64(n)
	}
}

func (m *machine) unpackStruct(L *lua.LState) int {
	data, start := argString(L, 2), optInt(L, 3, 1)
	if start < 1 || start > len(data)+1 {
		L.ArgError(3, "offset is out of range")
	}
	u, base := &unpacker{m, L, data[start-1:]}, L.GetTop()
	for f := range m.fields(L) {
		u.take(uint64(f.padding(len(data) - len(u.rest))))
		switch {
		case f.letter == 'x':
			u.take(1)
		case f.letter == 's':
			L.Push(m.part(u.take(uint64(strings.IndexByte(u.rest, 0)))))
			u.take(1)
		case f.letter != 'c':
			L.Push(lua.LNumber(f.decode([]byte(u.take(uint64(f.size))))))
		case f.size > 0:
			L.Push(m.part(u.take(uint64(f.size))))
		case L.GetTop() == base:
			L.RaiseError("format 'c0' needs a previous size")
		default:
			size := argInt(L, L.GetTop())
			L.Replace(-1, m.part(u.take(uint64(size))))
		}
	}
	L.Push(lua.LNumber(len(data) - len(u.rest) + 1))
	return L.GetTop() - base
}
