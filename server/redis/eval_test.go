package redis

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/server/redis/resp"
	"github.com/kringle/kringle/server/redis/script"
)

func TestScriptsAgreeWithRedis(t *testing.T) {
	text, err := os.ReadFile("testdata/scripts.lua")
	if err != nil {
		t.Fatal(err)
	}
	sources := append(strings.Split(strings.TrimSpace(string(text)), "\n"),
		"#!lua\nreturn 1", "#!lua flags=no-writes,allow-stale\nreturn redis.pcall('set', 'k', 1)", "#!lua flags=odd\nreturn 1", "#!js\n")
	ours, theirs := serve(t, Config{}).member(t), dial(t, realRedis(t))
	for _, protocol := range []string{"2", "3"} {
		ours.do("HELLO", protocol)
		theirs.do("HELLO", protocol)
		for _, source := range sources {
			args := []string{"EVAL", source, "1", "k", "4", "\x00"}
			// Lua's own errors are worded otherwise.
			own := !strings.Contains(source, "redis.") && !strings.Contains(source, "error(")
			got, want := ours.do(args...), theirs.do(args...)
			if got != want && (!own || !strings.HasPrefix(got, "-ERR") || !strings.HasPrefix(want, "-ERR")) {
				t.Errorf("RESP%s: %s\n answers %q\nand Redis %q", protocol, source, got, want)
			}
		}
	}
}

func TestScriptIsKnownWhereItWasLoaded(t *testing.T) {
	peers := newRing(t, 2)
	here, there := serve(t, Config{Store: peers[0]}).member(t), serve(t, Config{Store: peers[1]}).member(t)
	const source = "return(redis.call('incr','n'))"
	sha := script.SHA(source)
	here.converse(fmt.Sprintf(`
		SCRIPT LOAD %[1]s => $%[2]s
		SCRIPT EXISTS %[2]s ffff => *[:1 :0]
		EVALSHA %[3]s 0 => :1
		EVALSHA_RO %[2]s 0 => -ERR Write commands are not allowed...
		EVAL return(redis.call('keys','*')) 0 => -ERR KEYS cannot be part of a transaction or script...
		EVAL return(redis.call('lpush','q',1)) 0 => -ERR LPUSH is not supported...
		SCRIPT FLUSH => +OK
		EVALSHA %[2]s 0 => -NOSCRIPT...`, source, sha, strings.ToUpper(sha)))
	there.converse(fmt.Sprintf(`
		EVALSHA %[2]s 0 => -NOSCRIPT...
		EVAL %[1]s 0 => :2
		EVALSHA %[2]s 0 => :3`, source, sha))
}

func TestEndlessScriptHoldsUpNobodyAndChangesNothing(t *testing.T) {
	server := serve(t, Config{ScriptTime: time.Hour})
	endless, other := server.member(t), server.member(t)
	endless.raw(encode("SET", "before", "1") + encode("EVAL", "redis.call('set', KEYS[1], 'spoilt') while true do end", "1", "n"))
	endless.replies("+OK")
	for i := 1; i <= 20; i++ {
		other.expect("EVAL return(redis.call('incr',KEYS[1])) 1 n", fmt.Sprint(":", i))
	}
	// This one is too long to run beside others.
	if got := other.do("EVAL", "for i = 1, 3e5 do end return redis.call('incr', 'n')", "0"); got != ":21" {
		t.Errorf("a long script answers %q", got)
	}
}

func TestScriptThatMeetsALimitIsUndone(t *testing.T) {
	p := serve(t, Config{ScriptTime: 200 * time.Millisecond}).member(t)
	for _, rest := range []string{"while true do end", "string.rep('x', 1e9)", "for i = 1, 1e9 do redis.call('setrange', i, 3e7, 'x') end"} {
		source := "redis.call('set', 'k', 1) " + rest
		p.raw(encode("INCR", "n") + encode("EVAL", source, "0") + encode("MULTI") + encode("DEL", "n") + encode("EVAL", source, "0") + encode("EXEC"))
		p.send("GETDEL n", "EXISTS k")
		p.replies(":1", "-ERR...", "+OK", "+QUEUED", "+QUEUED", "-ERR...", "$1", ":0")
	}
}

func TestScriptKeepsNoValueThatItHasOverwritten(t *testing.T) {
	v := &view{entries: map[string]*entry{}}
	k := &call{run: func(v *view) resp.Reply {
		for range 100 {
			v.write(putOf("k", "v"))
		}
		return resp.OK
	}}
	v.runJob(&job{calls: []*call{k}})
	if len(v.undo) != 1 {
		t.Errorf("%d states of one key are kept", len(v.undo))
	}
}

func TestValuesThatAScriptRemovesCountAsItsMemory(t *testing.T) {
	p := serve(t, Config{}).member(t)
	p.expect("SETRANGE big 1000000 x", ":1000001")
	for i := range 70 {
		p.expect(fmt.Sprint("COPY big ", i+1), ":1")
	}
	p.raw(encode("EVAL", "for i = 1, 70 do redis.call('getrange', i, 0, 0) redis.call('del', i) end", "0"))
	p.replies("-ERR a command or reply may hold...")
	p.expect("EXISTS 1 70", ":2")
}

func TestInfoCopiesNoWordOfAScript(t *testing.T) {
	c, word := &conn{server: serve(t, Config{Store: newPuppet(t)})}, strings.Repeat("X", 100)
	args := slices.Repeat([]string{word}, 1000)
	if allocations := testing.AllocsPerRun(1, func() { info(c, args) }); allocations > 1000 {
		t.Errorf("it allocates %v times", allocations)
	}
}
