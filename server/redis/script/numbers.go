package script

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openMath() {
	functions := map[string]lua.LGFunction{
		"min": extreme(func(a, b float64) bool { return a < b }),
		"max": extreme(func(a, b float64) bool { return a > b }),
		"modf": func(L *lua.LState) int {
			whole, fraction := math.Modf(argNumber(L, 1))
			return push(L, lua.LNumber(whole), lua.LNumber(fraction))
		},
		"frexp": func(L *lua.LState) int {
			fraction, exponent := math.Frexp(argNumber(L, 1))
			return push(L, lua.LNumber(fraction), lua.LNumber(exponent))
		},
		"ldexp":  func(L *lua.LState) int { return pushNumber(L, math.Ldexp(argNumber(L, 1), argInt(L, 2))) },
		"random": m.draw,
		"randomseed": func(L *lua.LState) int {
			m.random.Seed(uint64(argInt(L, 1)), 0)
			return 0
		},
	}
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "log10": math.Log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / (math.Pi / 180) },
		"rad": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		functions[name] = func(L *lua.LState) int { return pushNumber(L, f(argNumber(L, 1))) }
	}
	for name, f := range map[string]func(a, b float64) float64{"pow": math.Pow, "fmod": math.Mod, "mod": math.Mod, "atan2": math.Atan2} {
		functions[name] = func(L *lua.LState) int { return pushNumber(L, f(argNumber(L, 1), argNumber(L, 2))) }
	}
	library := m.library("math", functions)
	library.RawSetString("pi", lua.LNumber(math.Pi))
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
}

func extreme(better func(a, b float64) bool) lua.LGFunction {
	return func(L *lua.LState) int {
		best := argNumber(L, 1)
		for i := 2; i <= L.GetTop(); i++ {
			if n := argNumber(L, i); better(n, best) {
				best = n
			}
		}
		return pushNumber(L, best)
	}
}

func (m *machine) draw(L *lua.LState) int {
	random := rand.New(m.random)
	if L.GetTop() == 0 {
		return pushNumber(L, random.Float64())
	}
	low, high := 1, argInt(L, 1)
	if L.GetTop() > 1 {
		low, high = high, argInt(L, 2)
	}
	if low > high {
		L.ArgError(L.GetTop(), "interval is empty")
	}
	return pushNumber(L, low+random.IntN(high-low+1))
}

// argBits returns the low 32 bits of a number.
func argBits(L *lua.LState, i int) uint32 {
	return uint32(toInteger(math.Mod(math.RoundToEven(argNumber(L, i)), 1<<32)))
}

func (m *machine) openBit() {
	functions := map[string]lua.LGFunction{"tohex": m.toHex}
	for name, f := range map[string]func(uint32) uint32{
		"tobit": func(a uint32) uint32 { return a },
		"bnot":  func(a uint32) uint32 { return ^a },
		"bswap": bits.ReverseBytes32,
	} {
		functions[name] = func(L *lua.LState) int { return pushNumber(L, int32(f(argBits(L, 1)))) }
	}
	for name, f := range map[string]func(a, b uint32) uint32{
		"band":    func(a, b uint32) uint32 { return a & b },
		"bor":     func(a, b uint32) uint32 { return a | b },
		"bxor":    func(a, b uint32) uint32 { return a ^ b },
		"lshift":  func(a, b uint32) uint32 { return a << (b % 32) },
		"rshift":  func(a, b uint32) uint32 { return a >> (b % 32) },
		"arshift": func(a, b uint32) uint32 { return uint32(int32(a) >> (b % 32)) },
		"rol":     func(a, b uint32) uint32 { return bits.RotateLeft32(a, int(b%32)) },
		"ror":     func(a, b uint32) uint32 { return bits.RotateLeft32(a, -int(b%32)) },
	} {
		functions[name] = func(L *lua.LState) int {
			result := argBits(L, 1)
			for i := 2; i <= L.GetTop(); i++ {
				result = f(result, argBits(L, i))
			}
			return pushNumber(L, int32(result))
		}
	}
	m.library("bit", functions)
}

func (m *machine) toHex(L *lua.LState) int {
	digits, count := fmt.Sprintf("%08x", argBits(L, 1)), optInt(L, 2, 8)
	if count < 0 {
		digits, count = strings.ToUpper(digits), -count
	}
	return push(L, m.part(digits[8-min(count, 8):]))
}
