package redis

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}

func realRedis(t *testing.T) net.Addr {
	binary, dir := program(t, "redis-server"), t.TempDir()
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "s")}
	server := exec.CommandContext(t.Context(), binary, "--port", "0", "--unixsocket", address.Name, "--save", "", "--dir", dir)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	eventually(t, "redis-server listens", func() bool {
		socket, err := net.DialUnix("unix", nil, address)
		return err == nil && socket.Close() == nil
	})
	return address
}

// drawing draws commands on a few keys, right ones and wrong ones.
type drawing struct {
	*rand.Rand
	prefix string
	start  time.Time
}

// forms are commands with a letter for each word to draw; a final + draws 0 to 3.
var forms = []string{
	"get K", "get K", "set K V", "set K N", "set K V O+", "set K N O+", "set K V O+", "setnx K V", "setex K s V", "psetex K m V",
	"getset K V", "getdel K", "getex K", "getex K X", "append K V", "strlen K", "getrange K I I", "substr K I I", "setrange K I V",
	"incr K", "decr K", "incrby K N", "decrby K N", "incrbyfloat K F", "set K F",
	"expire K s C+", "pexpire K m C+", "expireat K S C+", "pexpireat K M C+", "expire K s", "persist K",
	"ttl K", "pttl K", "expiretime K", "pexpiretime K",
	"del K K+", "unlink K", "exists K K+", "touch K K+", "mget K K+", "type K", "keys P",
	"mset K V", "mset K V K N", "mset K V K", "msetnx K V K V", "rename K K", "renamenx K K", "copy K K", "copy K K replace", "copy K K db 0 V+",
	"publish K V", "eval L 1 K V", "eval L 2 K K N", "eval L 0 K", "eval_ro L 1 K V", "eval L I K",
	"ping V+", "echo V", "get K+", "incrby K", "setex K s",
}

var scriptsOnKeys = []string{
	"return redis.call('get', KEYS[1] or ARGV[1])",
	"return {redis.pcall('incrby', KEYS[1], ARGV[1]), redis.call('exists', KEYS[1])}",
	"redis.call('set', KEYS[1], ARGV[1]); return redis.call('incr', KEYS[#KEYS])",
	"if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0",
	"redis.call('append', KEYS[1], 1.5); return redis.call('mget', KEYS[1], KEYS[1] .. 'b')",
	"return {pcall(redis.call, 'rename', KEYS[1], KEYS[2])}",
	"return redis.call('set', KEYS[1], #ARGV, 'nx', 'get')",
}

// commands draws one, or a transaction, or a WATCH for the next transaction.
func (s drawing) commands() (list [][]string) {
	switch s.IntN(30) {
	case 0:
		// The key exists, since the ring never sees one that is made and removed at one moment.
		key := s.draw("K")[0]
		return [][]string{{"setnx", key, "1"}, {"watch", key}}
	case 1:
		return [][]string{{s.one("unwatch", "exec", "discard")}}
	case 2, 3, 4:
		list = [][]string{{"multi"}}
		for range s.IntN(6) {
			// Times and the order of keys could not be compared within a reply.
			if args := s.command(); !inexact.MatchString(args[0]) {
				list = append(list, args)
			}
		}
		return append(list, []string{s.one("exec", "exec", "exec", "discard")})
	}
	return [][]string{s.command()}
}

var inexact = regexp.MustCompile(`(?i)^(p?ttl|p?expiretime|keys)$`)

func (s drawing) one(words ...string) string { return words[s.IntN(len(words))] }

// expiry is far from now and from every other, so that no answer depends on
// which server ran a command sooner.
func (s drawing) expiry(u unit) string {
	if s.IntN(6) == 0 {
		return s.one("0", "-1", "soon", "1.5", "")
	}
	d := time.Duration(1+s.IntN(1_000_000)) * 1000 * time.Second
	if u.unix {
		if d += time.Duration(s.start.UnixNano()); s.IntN(8) == 0 {
			d = 24 * time.Hour
		}
	}
	return strconv.FormatInt(int64(d/u.step), 10)
}

func (s drawing) draw(letter string) []string {
	switch letter {
	case "K":
		return []string{s.prefix + s.one("a", "b", "ab", "c-", "\x00\r\n")}
	case "V":
		return []string{s.one("", "7", "-3", "007", " 1", "+5", "-0", "hello", "\x00\xff\r\n", "1.5")}
	case "N":
		return []string{s.one("0", "1", "-1", "41", "9223372036854775807", "-9223372036854775808", "9223372036854775808", "1e3")}
	case "F":
		return []string{s.one("0.1", "0.2", "-0.3", "3", "1e3", "-2.5E-3", ".5", "5.", "1e20", "inf", "nan", "1e99999", "one", "")}
	case "I":
		return []string{s.one("0", "1", "2", "5", "40", "-1", "-2", "-7", "-100", "first")}
	case "L":
		return []string{s.one(scriptsOnKeys...)}
	case "C":
		return []string{s.one("nx", "xx", "GT", "lt", "gt", "LT", "maybe")}
	case "P":
		return []string{s.prefix + s.one("*", "?", "a*", "*b", "[ab]", "[^a]*", "[c-a]*", `\a`, "c[-]", "??*", "[a")}
	case "s", "m", "S", "M":
		return []string{s.expiry(map[string]unit{"s": seconds, "m": milliseconds, "S": unixSeconds, "M": unixMilliseconds}[letter])}
	case "O", "X":
		option := s.one("EX", "px", "exat", "PXAT", "persist")
		if letter == "O" && s.IntN(3) > 0 {
			option = s.one("nx", "XX", "get", "GET", "keepttl")
		}
		if u, ok := unitOptions[strings.ToLower(option)]; ok {
			return []string{option, s.expiry(u)}
		}
		return []string{option}
	}
	return []string{s.one(letter, strings.ToUpper(letter))}
}

func (s drawing) command() (args []string) {
	for word := range strings.FieldsSeq(s.one(forms...)) {
		letter, many := strings.CutSuffix(word, "+")
		n := 1
		if many {
			n = s.IntN(4)
		}
		for range n {
			args = append(args, s.draw(letter)...)
		}
	}
	return args
}

// agree allows for the time that passes, and for the order of keys.
func agree(name, got, want string) bool {
	switch name {
	case "ttl", "pttl", "expiretime", "pexpiretime":
		a, errA := strconv.ParseInt(got[1:], 10, 64)
		b, errB := strconv.ParseInt(want[1:], 10, 64)
		slack := int64(patience / time.Second)
		if name[0] == 'p' {
			slack *= 1000
		}
		return got == want || errA == nil && errB == nil && a > 0 && b > 0 && max(a-b, b-a) <= slack
	case "keys":
		words := func(s string) []string {
			return slices.Sorted(strings.SplitSeq(strings.Trim(s, "*[]"), " "))
		}
		return slices.Equal(words(got), words(want))
	}
	return got == want
}

// The commands go in pipelines, of any length, so this holds lone operations and transactions alike to Redis's answers.
// REDIS_SEEDS asks for more sequences.
func TestAgreesWithRedis(t *testing.T) {
	theirAddress, server := realRedis(t), serve(t, Config{Store: newRing(t, 3)[0]})
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("REDIS_SEEDS"), "12"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := drawing{rand.New(rand.NewPCG(seed, 0)), fmt.Sprint(seed, ":"), time.Now()}
			ours, theirs := server.member(t), dial(t, theirAddress)
			protocol := s.one("2", "3")
			ours.do("HELLO", protocol)
			theirs.do("HELLO", protocol)
			for sent := 0; sent < 400; {
				var batch [][]string
				var pipeline strings.Builder
				for range 1 + s.IntN(2)*s.IntN(40) {
					// Elsewhere Redis's long double has another precision.
					for _, args := range s.commands() {
						if runtime.GOARCH == "amd64" || !strings.EqualFold(args[0], "incrbyfloat") {
							batch = append(batch, args)
							pipeline.WriteString(encode(args...))
						}
					}
				}
				ours.raw(pipeline.String())
				theirs.raw(pipeline.String())
				for i, args := range batch {
					if got, want := ours.receive(), theirs.receive(); !agree(strings.ToLower(args[0]), got, want) {
						t.Fatalf("%q answers %q, and Redis %q, after %q", args, got, want, batch[:i])
					}
				}
				sent += len(batch)
			}
		})
	}
}
