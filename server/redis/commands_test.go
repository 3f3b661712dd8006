package redis

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// converse runs lines of the form "command => reply".
func (p *probe) converse(transcript string) {
	p.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		p.expect(command, want)
	}
}

func TestNothingWithoutTheToken(t *testing.T) {
	server := serve(t, Config{})
	p := server.stranger(t)
	for name, cmd := range commands {
		if cmd.access != open {
			p.expect(name+" k v", "-NOAUTH...")
		}
	}
	p.converse(`
		HELLO 3 => -NOAUTH...
		AUTH wrong => -WRONGPASS...
		AUTH ` + token[:8] + ` => -WRONGPASS...
		AUTH admin ` + token + ` => -WRONGPASS...
		HELLO 3 AUTH default wrong => -WRONGPASS...
		GET k => -NOAUTH...
		HELLO 3 AUTH default ` + token + ` SETNAME me => %[$server $kringle $version $7.0.0 $proto :3...
		GET k => _
		CLIENT GETNAME => $me
		RESET => +RESET
		GET k => -NOAUTH...`)
	if got := p.do("AUTH", token+"\r\n"); got != "+OK" {
		t.Errorf("the token with its file's line end gets %q", got)
	}
	p.converse(`
		GET k => nil
		QUIT => +OK`)
	p.replies("closed")

	if _, ok := (&conn{server: &Server{}}).logIn("default", ""); ok {
		t.Error("a server with no token takes an empty password")
	}
}

func TestWhatClientsSendFirst(t *testing.T) {
	serve(t, Config{}).member(t).converse(`
		HELLO 4 => -NOPROTO...
		SELECT 0 => +OK
		SELECT 1 => -ERR DB index is out of range...
		CLIENT SETINFO LIB-NAME x => +OK
		CLIENT ID => :1
		CLIENT TRACKING on => -ERR unknown subcommand...
		CONFIG GET appendonly => *[$appendonly $yes]
		CONFIG SET save x => -ERR unknown subcommand...
		COMMAND INFO GET nope => *[*[$get :2 *[+readonly] :1 :1 :1] nil]
		COMMAND LIST => *[$append $auth...
		INFO persistence => $# Persistence...
		HSET h f v => -ERR HSET is not supported: a key holds a string; there are no hashes, lists, sets or streams, and so no job queues
		NOPE => -ERR unknown command 'NOPE'...`)
}

func TestCompareAndSwap(t *testing.T) {
	serve(t, Config{}).member(t).converse(`
		SET k b IFEQ a => nil
		SET k a IFNE b => +OK
		SET k c IFEQ b => nil
		SET k b IFEQ a EX 1000 GET => $a
		SET k c IFEQ b NX => -ERR syntax error
		DELEX k IFEQ a => :0
		DELEX k IFNE b => :0
		DELEX k IFEQ b => :1
		DELEX k => :0`)
}

func TestKeysExpire(t *testing.T) {
	p := serve(t, Config{}).member(t)
	p.converse(`
		SET k v EX 999999999999 => -ERR invalid expire time in 'set' command
		SET k v EX 99999999999 => +OK
		TTL k => :9999999999...
		SET k v PXAT 4102444800123 => +OK
		APPEND k w => :2
		RENAME k l => +OK
		PEXPIRETIME l => :4102444800123
		EXPIREAT l 9999999999 => :1
		EXPIRETIME l => :9999999999
		EXPIRE k 9223372036854775807 => -ERR invalid expire time in 'expire' command
		SET k v PX 20 => +OK`)
	eventually(t, "the key has expired", func() bool { return p.do("GET", "k") == "nil" })
	p.expect("SET k again NX", "+OK")
}

func TestScanFindsEachKeyOnce(t *testing.T) {
	p := serve(t, Config{}).member(t)
	const n = 200
	for i := range n {
		p.send(fmt.Sprintf("SET user:%d v", i), fmt.Sprintf("SET other:%d v", i))
	}
	p.send("DBSIZE")
	p.replies(append(strings.Fields(strings.Repeat("+OK ", 2*n)), fmt.Sprint(":", 2*n))...)
	found := map[string]int{}
	for cursor, more := "0", true; more; more = cursor != "0" {
		words := strings.FieldsFunc(p.do("SCAN", cursor, "MATCH", "user:*[05]", "COUNT", "7"),
			func(r rune) bool { return strings.ContainsRune("*[]$ ", r) })
		cursor = words[0]
		if _, err := strconv.ParseUint(cursor, 10, 53); err != nil {
			t.Fatalf("the cursor does not fit a double: %v", err)
		}
		for _, key := range words[1:] {
			found[key]++
		}
	}
	for i := 0; i < n; i += 5 {
		if key := fmt.Sprint("user:", i); found[key] != 1 || len(found) != n/5 {
			t.Fatalf("%s came %d times, among %d keys", key, found[key], len(found))
		}
	}
	p.converse(`
		SCAN 0 TYPE hash => *[$0 *[]]
		SCAN x => -ERR invalid cursor
		SCAN 0 COUNT 0 => -ERR syntax error
		SCAN 0 MATCH => -ERR syntax error`)
}

func TestChunkedValues(t *testing.T) {
	p := serve(t, Config{}).member(t)
	value := strings.Repeat("0123456789", kv.MaxInline/4)
	p.raw(encode("SET", "big", value, "EX", "1000"))
	p.send("APPEND big !", "GETRANGE big -3 -1", "STRLEN big", "INCR big", "PERSIST big", "GETDEL big", "GET big")
	size := fmt.Sprint(":", len(value)+1)
	p.replies("+OK", size, "$89!", size, "-ERR value is not an integer...", ":1", "$"+value+"!", "nil")
}

func TestLargeGetsAreStreamed(t *testing.T) {
	value := strings.Repeat("0123456789", kv.MaxInline/5)
	node := newRing(t, 1)[0]
	if _, err := node.Put(t.Context(), "big", []byte(value)); err != nil {
		t.Fatal(err)
	}
	p := serve(t, Config{Store: node, MaxMemory: int64(len(value) / 2)}).member(t)
	const n = 4
	p.send(append(slices.Repeat([]string{"GET big"}, n), "SET big small", "GET big")...)
	p.replies(append(slices.Repeat([]string{"$" + value}, n), "+OK", "$small")...)
}

func TestKeysAndValuesHaveLimits(t *testing.T) {
	p := serve(t, Config{}).member(t)
	p.raw(encode("SET", "", "v") + encode("MGET", "a", strings.Repeat("k", kv.MaxKey+1)) + encode("SETRANGE", "k", "500000000", "v"))
	p.replies("-ERR a key has 1 to 4096 bytes", "-ERR a key has 1 to 4096 bytes", "-ERR a command or reply may hold 64 MiB...")
	p.raw(fmt.Sprintf("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n", MaxCommand))
	for piece, left := strings.Repeat("v", 64<<10), MaxCommand; left > 0; left -= len(piece) {
		p.raw(piece)
	}
	p.raw("\r\nEXISTS k\r\n*1\r\n$x\r\nPING\r\n")
	p.replies("-ERR a command or reply may hold 64 MiB...", ":0", "-ERR Protocol error: invalid bulk length", "closed")
}

// Each APPEND is a compare-and-swap, and they come through different peers.
func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	const each = 25
	var clients []*probe
	for _, store := range newRing(t, 3) {
		server := serve(t, Config{Store: store})
		clients = append(clients, server.member(t), server.member(t))
	}
	var group sync.WaitGroup
	for i, p := range clients {
		group.Go(func() {
			for range each {
				p.send("APPEND log "+strconv.Itoa(i), "INCR count")
				p.replies(":...", ":...")
			}
		})
	}
	group.Wait()
	log := clients[0].do("GET", "log")
	for i := range clients {
		if n := strings.Count(log, strconv.Itoa(i)); n != each {
			t.Errorf("client %d has %d of %d marks in %s", i, n, each, log)
		}
	}
	clients[0].expect("GET count", fmt.Sprint("$", each*len(clients)))
}

func TestManualNamesTheCommands(t *testing.T) {
	manual, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range commands {
		if !strings.Contains(string(manual), "`"+strings.ToUpper(name)+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestWithoutAMajority(t *testing.T) {
	t.Parallel() // It waits for the ring's own time-outs.
	local := testnet.ForTest(t, 3, dht.Config{})
	server := serve(t, Config{Store: local.Node(0)})
	server.member(t).expect("SET a 1", "+OK")
	local.Kill(1)
	local.Kill(2)
	commands := []string{"GET a", "MGET a b", "APPEND c x", "WATCH a", "EVAL return(redis.pcall('get','a')) 0", "SET d 1", "MSET d 1 e 1"}
	var clients []*probe
	for _, command := range commands {
		clients = append(clients, server.member(t))
		clients[len(clients)-1].send(command)
	}
	for i, p := range clients {
		got := p.receive()
		if !strings.HasPrefix(got, "-NOTDONE") && (!strings.HasPrefix(got, "-UNKNOWN") || !strings.Contains(commands[i], "SET")) {
			t.Errorf("%s gets %q", commands[i], got)
		}
	}
}
