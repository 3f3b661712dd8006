package redis

import (
	"errors"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

func memberReader(in io.Reader) *reader {
	r := newReader(in, func(int) {})
	r.limits = memberLimits
	return r
}

func TestReader(t *testing.T) {
	long := strings.Repeat("x", 3*readBuffer+1)
	for input, want := range map[string][]string{
		encode("SET", "a\r\n", ""):            {"SET", "a\r\n", ""},
		encode("ECHO", long):                  {"ECHO", long},
		"\r\n*0\r\n*-1\r\n  get \t a \n":      {"get", "a"},
		`set "a b" 'it\'s \n' ""` + "\r\n":    {"set", "a b", `it's \n`, ""},
		`echo "\x41\x4g\n\"\\" k"e y"` + "\n": {"echo", "Ax4g\n\"\\", "ke y"},
	} {
		got, err := memberReader(iotest.OneByteReader(strings.NewReader(input))).next()
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%.60q reads as %.60q, %v", input, got, err)
		}
	}
}

func TestReaderRefuses(t *testing.T) {
	for input, want := range map[string]protocolError{
		"*x\r\n":                          "invalid multibulk length",
		"*9223372036854775807\r\n":        "invalid multibulk length",
		"*1\r\n:1\r\n":                    "expected '$'",
		"*1\r\n$-1\r\n":                   "invalid bulk length",
		"*1\r\n$9223372036854775807\r\n":  "invalid bulk length",
		"*1\r\n$1\r\nab\r\n":              "bulk string is longer than announced",
		"get \"a\r\n":                     "unbalanced quotes in request",
		"get \"a\"b\r\n":                  "unbalanced quotes in request",
		strings.Repeat("a", 2*readBuffer): "too big inline request",
	} {
		if _, err := memberReader(strings.NewReader(input)).next(); !errors.Is(err, want) {
			t.Errorf("%.40q fails with %v, want %v", input, err, want)
		}
	}
}

func TestAnnouncedLengthTakesLittleMemory(t *testing.T) {
	r := memberReader(strings.NewReader("*1000000\r\n$60000000\r\nabc"))
	if _, err := r.next(); !errors.Is(err, io.ErrUnexpectedEOF) || r.cost > kv.MaxInline+100 || cap(r.args) > 100 {
		t.Errorf("%v after taking %d bytes and room for %d words", err, r.cost, cap(r.args))
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{encode("SET", "k", "v") + encode("GET", "k"), "set \"a\\x41\" 'b'\r\n", "*2\r\n$300\r\n", "*-1\n\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		r := newReader(strings.NewReader(input), func(int) {})
		r.limits.keep = 256
		for {
			args, err := r.next()
			if r.cost > r.limits.keep {
				t.Fatalf("a command took %d bytes", r.cost)
			}
			if errors.Is(err, errOversized) {
				continue
			}
			if err != nil {
				return
			}
			again, err := memberReader(strings.NewReader(encode(args...))).next()
			if err != nil || !slices.Equal(again, args) {
				t.Fatalf("%q reads back as %q, %v", args, again, err)
			}
		}
	})
}

// Whatever the words, planning a command must not panic, and a one-line reply
// must be one line.
func FuzzInterpret(f *testing.F) {
	for name := range commands {
		f.Add(name + " k 1 ex 2")
		f.Add(name)
	}
	f.Add("hello 3 auth a\r\n+OK")
	server := serve(f, Config{})
	f.Fuzz(func(t *testing.T, line string) {
		socket, _ := net.Pipe()
		defer socket.Close()
		c := newConn(server, socket, 0)
		defer c.abort()
		defer c.unsubscribeAll()
		c.setMember(true)
		k := c.interpret(strings.Split(line, " "))
		if k.reply.Kind == resp.KindError && strings.ContainsAny(string(k.reply.Data), "\r\n") {
			t.Fatalf("error %q", k.reply.Data)
		}
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a*b?c*", "axxbbycd")
	f.Add(`[^a-c]\**[xy]`, "d*zzy")
	f.Add(strings.Repeat("*a", 40)+"b", strings.Repeat("a", 200))
	f.Fuzz(func(t *testing.T, pattern, key string) {
		got := match(pattern, key)
		if got && !strings.HasPrefix(key, literalPrefix(pattern)) {
			t.Fatalf("%q matches %q, which lacks its prefix", pattern, key)
		}
		// path.Match agrees but for slashes, runes and the corners of ranges.
		if strings.ContainsFunc(pattern+key, func(r rune) bool { return r == '/' || r == '-' || r > 127 }) {
			return
		}
		if want, err := path.Match(pattern, key); err == nil && got != want {
			t.Fatalf("match(%q, %q) = %v", pattern, key, got)
		}
	})
}
