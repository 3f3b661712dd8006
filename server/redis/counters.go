package redis

import (
	"math"
	"math/big"
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

// add is INCR and its kin, which the key's replicas apply themselves.
func add(sign int64) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		delta, ok := int64(1), true
		if len(args) == 3 {
			delta, ok = parseInt(args[2])
		}
		if !ok {
			return answer(notInteger)
		}
		if sign < 0 && delta == math.MinInt64 {
			return answer(resp.Errorf("ERR decrement would overflow"))
		}
		return submit(kv.Op{Kind: kv.Add, Key: args[1], Delta: sign * delta}, sum)
	}
}

func sum(r kv.Result, err error) resp.Reply {
	if err != nil {
		return failed(err)
	}
	return resp.Integer(r.Number)
}

// Redis adds in x86's long double. With float64, 0.1 + 0.2 would not print as 0.3.
const (
	floatPrecision = 64
	floatExponent  = 16384
	floatDecimals  = 17
	floatLength    = 5 << 10
)

var (
	notFloat  = resp.Errorf("ERR value is not a valid float")
	notFinite = resp.Errorf("ERR increment would produce NaN or Infinity")
)

func addFloat(_ *conn, args []string) *call {
	delta, ok := parseFloat(args[2])
	if !ok {
		return answer(notFloat)
	}
	return update(kv.Get, args[1], func(old state) (*kv.Op, resp.Reply) {
		total, ok := new(big.Float).SetPrec(floatPrecision), true
		if old.exists {
			total, ok = parseFloat(string(old.Value[:min(len(old.Value), floatLength)]))
		}
		if !ok {
			return nil, notFloat
		}
		if total.IsInf() || delta.IsInf() || total.Add(total, delta).MantExp(nil) > floatExponent {
			return nil, notFinite
		}
		digits := strings.TrimSuffix(strings.TrimRight(total.Text('f', floatDecimals), "0"), ".")
		if digits == "-0" {
			digits = "0"
		}
		return rewrite([]byte(digits)), resp.Text(digits)
	})
}

// parseFloat bounds the exponent, since the time to add and print follows it.
func parseFloat(s string) (*big.Float, bool) {
	if len(s) >= floatLength || strings.ContainsAny(s, "pP") {
		return nil, false
	}
	f, _, err := big.ParseFloat(s, 10, floatPrecision, big.ToNearestEven)
	if err != nil {
		return nil, false
	}
	exponent := f.MantExp(nil)
	return f, -floatExponent <= exponent && exponent <= floatExponent
}
