package redis

import (
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

var (
	noAuth = resp.Errorf("NOAUTH Authentication required. The password is in the file named token in the peer's data folder.")
	badKey = resp.Errorf("ERR a key has 1 to %d bytes", kv.MaxKey)
	// tooLarge is for commands and replies alike.
	tooLarge = resp.Errorf("ERR a command or reply may hold %d MiB; send fewer keys at once, or stream large values with `peer put`, `peer get` or HTTP",
		kv.MaxBuffered>>20)
)

// nameOf returns a command's name in lower case.
func nameOf(args []string) string { return strings.ToLower(args[0][:min(len(args[0]), 64)]) }

// interpret checks a client's command, and plans how to run it.
func (c *conn) interpret(args []string) *call {
	name := nameOf(args)
	cmd, known := commands[name]
	switch {
	case !c.member.Load() && (!known || cmd.access != open):
		return answer(noAuth)
	case !known:
		return c.refuse(unknown(name, args[0]))
	case !cmd.takes(args):
		return c.refuse(wrongArity(name))
	case !cmd.keys.valid(args):
		return c.refuse(badKey)
	}
	args[0] = name
	switch {
	case c.multi != nil && cmd.scope == solitary:
		return c.refuse(notAtomic(name))
	case c.multi != nil && cmd.scope != immediate:
		return c.enqueue(cmd.plan(c, args))
	case !c.resp3 && c.listening.Load():
		return c.whileSubscribed(cmd, args)
	}
	return cmd.plan(c, args)
}

func (cmd command) takes(args []string) bool {
	return len(args) == cmd.arity || cmd.arity < 0 && len(args) >= -cmd.arity
}

func (w keyWords) valid(args []string) bool {
	for i := 1; i <= w.last || w.last < 0 && i < len(args); i += w.step {
		if !validKey(args[i]) {
			return false
		}
	}
	return true
}

func validKey(key string) bool { return key != "" && len(key) <= kv.MaxKey }

func unknown(name, word string) resp.Reply {
	if reason, ok := refusals[name]; ok {
		return resp.Errorf("ERR %s is not supported: %s", strings.ToUpper(name), reason)
	}
	return resp.Errorf("ERR unknown command '%.64s': Kringle has Redis's strings, transactions, scripts and channels; COMMAND LIST names the commands", word)
}

func notAtomic(name string) resp.Reply {
	return resp.Errorf("ERR %s cannot be part of a transaction or script; send it by itself", strings.ToUpper(name))
}

func wrongArity(name string) resp.Reply {
	return resp.Errorf("ERR wrong number of arguments for '%s' command", name)
}
