package redis

import (
	"strings"

	"github.com/kringle/kringle/kv"
)

// access says what a command may touch.
type access uint8

const (
	// open commands work without the token.
	open access = iota
	keyless
	reads
	writes
)

type command struct {
	// arity counts the words, the name too. A negative one is a minimum.
	arity  int
	access access
	// lastKey is the index of the last key: 0 for none, -1 for the last word.
	lastKey int
	// plan gets the words, with the name in lower case. It must not keep the slice.
	plan func(c *conn, args []string) *call
}

var commands map[string]command

// COMMAND reads the table that it is in, which an initializer cannot express.
func init() {
	commands = map[string]command{
		"auth":    {-2, open, 0, auth},
		"hello":   {-1, open, 0, hello},
		"quit":    {-1, open, 0, quit},
		"reset":   {1, open, 0, reset},
		"ping":    {-1, keyless, 0, ping},
		"echo":    {2, keyless, 0, ping},
		"select":  {2, keyless, 0, selectDB},
		"client":  {-2, keyless, 0, client},
		"command": {-1, keyless, 0, describe},
		"config":  {-2, keyless, 0, config},
		"info":    {-1, keyless, 0, info},
		"time":    {1, keyless, 0, clock},

		"get":      {2, reads, 1, get},
		"strlen":   {2, reads, 1, strlen},
		"getrange": {4, reads, 1, getRange},
		"substr":   {4, reads, 1, getRange},
		"set":      {-3, writes, 1, set},
		"setnx":    {3, writes, 1, setNX},
		"setex":    {4, writes, 1, setEx(seconds)},
		"psetex":   {4, writes, 1, setEx(milliseconds)},
		"getset":   {3, writes, 1, getSet},
		"getdel":   {2, writes, 1, getDel},
		"getex":    {-2, writes, 1, getEx},
		"append":   {3, writes, 1, appendTo},
		"setrange": {4, writes, 1, setRange},

		"incr":        {2, writes, 1, add(1)},
		"decr":        {2, writes, 1, add(-1)},
		"incrby":      {3, writes, 1, add(1)},
		"decrby":      {3, writes, 1, add(-1)},
		"incrbyfloat": {3, writes, 1, addFloat},

		"expire":      {-3, writes, 1, expire(seconds)},
		"pexpire":     {-3, writes, 1, expire(milliseconds)},
		"expireat":    {-3, writes, 1, expire(unixSeconds)},
		"pexpireat":   {-3, writes, 1, expire(unixMilliseconds)},
		"persist":     {2, writes, 1, persist},
		"ttl":         {2, reads, 1, timeLeft(seconds)},
		"pttl":        {2, reads, 1, timeLeft(milliseconds)},
		"expiretime":  {2, reads, 1, timeLeft(unixSeconds)},
		"pexpiretime": {2, reads, 1, timeLeft(unixMilliseconds)},

		"type":   {2, reads, 1, typeOf},
		"mget":   {-2, reads, -1, mget},
		"exists": {-2, reads, -1, count(kv.Stat)},
		"touch":  {-2, reads, -1, count(kv.Stat)},
		"del":    {-2, writes, -1, count(kv.Remove)},
		"unlink": {-2, writes, -1, count(kv.Remove)},
		"delex":  {-2, writes, 1, delEx},
		"scan":   {-2, reads, 0, scan},
		"keys":   {2, reads, 0, keys},
		"dbsize": {1, reads, 0, dbSize},
	}
}

const notAtomic = "no command of this port is atomic across keys, as `peer txn` is; "

// refusals says why a command is missing, and what to use instead.
var refusals = byName(map[string]string{
	"mset msetnx msetex":            notAtomic + "pipeline one SET for each key",
	"multi exec discard watch":      notAtomic + "pipeline the commands, or guard one key with SET ... NX or SET ... IFEQ",
	"rename renamenx copy move lcs": notAtomic + "use GET, SET and DEL",
	"flushall flushdb swapdb":       notAtomic + "use SCAN and DEL",
	"eval evalsha eval_ro evalsha_ro script fcall fcall_ro function": "there are no scripts; " +
		"SET ... IFEQ and DELEX ... IFEQ compare and swap",
	"subscribe psubscribe ssubscribe publish spublish monitor": "there are no channels; `peer watch` follows keys",
	"cluster readonly readwrite asking sentinel":               "every peer serves every key; connect as to a single server",
	"save bgsave bgrewriteaof wait waitaof":                    "each write is on a majority's disks before its reply; `peer export` makes a backup",
})

func byName(groups map[string]string) map[string]string {
	reasons := map[string]string{}
	for names, reason := range groups {
		for name := range strings.FieldsSeq(names) {
			reasons[name] = reason
		}
	}
	return reasons
}

var (
	noAuth = failure("NOAUTH Authentication required. The password is in the file named token in the peer's data folder.")
	badKey = failure("ERR a key has 1 to %d bytes", kv.MaxKey)
	// tooLarge is for commands and replies alike.
	tooLarge = failure("ERR a command or reply may hold %d MiB; send fewer keys at once, or stream large values with `peer put`, `peer get` or HTTP",
		kv.MaxBuffered>>20)
)

// interpret checks a command, and plans how to run it.
func (c *conn) interpret(args []string) *call {
	name := strings.ToLower(args[0][:min(len(args[0]), 64)])
	cmd, known := commands[name]
	switch {
	case !c.member.Load() && (!known || cmd.access != open):
		return answer(noAuth)
	case c.inMulti && name != "quit" && name != "reset":
		return answer(c.withinMulti(name))
	case !known:
		c.inMulti = name == "multi"
		if reason, ok := refusals[name]; ok {
			return answer(failure("ERR %s is not supported: %s", strings.ToUpper(name), reason))
		}
		return answer(failure("ERR unknown command '%.64s': Kringle has Redis's string, counter and expiry commands, which COMMAND LIST names", args[0]))
	case cmd.arity > 0 && len(args) != cmd.arity || len(args) < -cmd.arity:
		return answer(wrongArity(name))
	}
	last := cmd.lastKey
	if last < 0 {
		last = len(args) - 1
	}
	for _, key := range args[1 : last+1] {
		if len(key) == 0 || len(key) > kv.MaxKey {
			return answer(badKey)
		}
	}
	args[0] = name
	return cmd.plan(c, args)
}

// withinMulti refuses the rest of a transaction. Clients send it without waiting
// for MULTI's reply, and to run it would be to fake the transaction.
func (c *conn) withinMulti(name string) reply {
	c.inMulti = name != "exec" && name != "discard"
	switch name {
	case "exec":
		return failure("EXECABORT MULTI is not supported, and none of its commands ran: %s", refusals[name])
	case "discard":
		return okay
	}
	return failure("ERR not run, because MULTI is not supported; send DISCARD to go on")
}

func wrongArity(name string) reply {
	return failure("ERR wrong number of arguments for '%s' command", name)
}
