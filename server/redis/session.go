package redis

import (
	"context"
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
)

// dialect is the Redis release whose answers these follow. Clients choose their
// commands by it.
const dialect = "7.0.0"

var (
	wrongPass  = failure("WRONGPASS invalid username-password pair. The user is default, and the password is this peer's token, or one from peer token create.")
	otherToken = failure("ERR this connection has logged in with another token; open a new one")
	badName    = failure("ERR Client names cannot contain spaces, newlines or special characters.")
)

// logIn forgives the line end that comes with a token read from its file.
func (c *conn) logIn(user, password string) (refusal reply, ok bool) {
	cfg, password := &c.server.cfg, strings.TrimSpace(password)
	anyUser := user == "default" || user == ""
	var store kv.Store
	grant := cfg.Tokens.Grant(c.ctx, password)
	switch {
	case grant != nil && (anyUser || user == grant.Name()):
		store = grant
	case anyUser && cfg.Token != "" && subtle.ConstantTimeCompare([]byte(password), []byte(cfg.Token)) == 1:
		store, grant = cfg.Store, nil
	default:
		return wrongPass, false
	}
	if c.store != nil && c.grant != grant {
		// Commands that are still under way would change hands.
		return otherToken, false
	}
	if c.store == nil {
		c.store, c.grant = store, grant
		c.endWithToken()
	}
	c.setMember(true)
	return refusal, true
}

func (c *conn) endWithToken() {
	if c.grant != nil {
		stop := c.grant.OnEnd(c.abort)
		context.AfterFunc(c.ctx, func() { stop() })
	}
}

func auth(c *conn, args []string) *call {
	user := "default"
	if len(args) == 3 {
		user = args[1]
	}
	if len(args) > 3 {
		return answer(badSyntax)
	}
	if refusal, ok := c.logIn(user, args[len(args)-1]); !ok {
		return answer(refusal)
	}
	return answer(okay)
}

func hello(c *conn, args []string) *call {
	version, name := int64(2), c.name
	if c.resp3 {
		version = 3
	}
	if len(args) > 1 {
		var ok bool
		if version, ok = parseInt(args[1]); !ok {
			return answer(failure("ERR Protocol version is not an integer or out of range"))
		}
		if version != 2 && version != 3 {
			return answer(failure("NOPROTO unsupported protocol version"))
		}
	}
	for i := 2; i < len(args); i += 2 {
		switch option := strings.ToLower(args[i]); {
		case option == "auth" && i+2 < len(args):
			if refusal, ok := c.logIn(args[i+1], args[i+2]); !ok {
				return answer(refusal)
			}
			i++
		case option == "setname" && i+1 < len(args):
			name = args[i+1]
		default:
			return answer(failure("ERR Syntax error in HELLO option '%.64s'", args[i]))
		}
	}
	if !c.member.Load() {
		return answer(noAuth)
	}
	if !validName(name) {
		return answer(badName)
	}
	c.resp3, c.name = version == 3, name
	return answer(mapping(
		text("server"), text("kringle"), text("version"), text(dialect), text("proto"), integer(version),
		text("id"), integer(c.id), text("mode"), text("standalone"), text("role"), text("master"),
		text("modules"), array()))
}

func validName(name string) bool {
	return len(name) <= 1024 && !strings.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' })
}

func quit(c *conn, _ []string) *call {
	c.quitting = true
	return answer(okay)
}

func reset(c *conn, _ []string) *call {
	c.name, c.resp3, c.inMulti = "", false, false
	if c.member.Load() { // A stranger must not renew its own deadline.
		c.setMember(false)
	}
	return answer(status("RESET"))
}

func ping(_ *conn, args []string) *call {
	switch len(args) {
	case 1:
		return answer(status("PONG"))
	case 2:
		return answer(text(args[1]))
	}
	return answer(wrongArity(args[0]))
}

func selectDB(_ *conn, args []string) *call {
	switch n, ok := parseInt(args[1]); {
	case !ok:
		return answer(notInteger)
	case n != 0:
		return answer(failure("ERR DB index is out of range: a ring is database 0; keep keys apart with prefixes"))
	}
	return answer(okay)
}

func client(c *conn, args []string) *call {
	switch sub := strings.ToLower(args[1]); {
	case sub == "id" && len(args) == 2:
		return answer(integer(c.id))
	case sub == "getname" && len(args) == 2:
		if c.name == "" {
			return answer(null)
		}
		return answer(text(c.name))
	case sub == "setname" && len(args) == 3:
		if !validName(args[2]) {
			return answer(badName)
		}
		c.name = args[2]
		return answer(okay)
	case sub == "setinfo" && len(args) == 4:
		return answer(okay)
	}
	return badSubcommand(args, "ID, GETNAME, SETNAME and SETINFO")
}

func badSubcommand(args []string, known string) *call {
	return answer(failure("ERR unknown subcommand or wrong number of arguments for '%.64s': %s has only %s",
		args[1], strings.ToUpper(args[0]), known))
}

// settings are what tools ask for, as the Redis settings nearest to how a ring behaves.
var settings = [][2]string{
	{"appendfsync", "always"}, {"appendonly", "yes"}, {"databases", "1"},
	{"maxmemory", "0"}, {"maxmemory-policy", "noeviction"}, {"save", ""},
}

func config(_ *conn, args []string) *call {
	if !strings.EqualFold(args[1], "get") || len(args) < 3 {
		return badSubcommand(args, "GET")
	}
	var pairs []reply
	for _, s := range settings {
		if slices.ContainsFunc(args[2:], func(pattern string) bool { return match(strings.ToLower(pattern), s[0]) }) {
			pairs = append(pairs, text(s[0]), text(s[1]))
		}
	}
	return answer(mapping(pairs...))
}

func info(c *conn, args []string) *call {
	stats := c.server.Stats()
	sections := [][2]string{
		{"Server", fmt.Sprintf("redis_version:%s\nserver_name:kringle\nredis_mode:standalone\nuptime_in_seconds:%d",
			dialect, time.Since(c.server.started)/time.Second)},
		{"Clients", fmt.Sprintf("connected_clients:%d\nmaxclients:%d", stats.Clients, c.server.cfg.MaxClients)},
		{"Persistence", "loading:0"},
		{"Stats", fmt.Sprintf("total_commands_processed:%d\nevicted_clients:%d", stats.Commands, stats.Dropped)},
		{"Replication", "role:master"},
		{"Cluster", "cluster_enabled:0"},
	}
	var parts []string
	for _, s := range sections {
		wanted := func(word string) bool {
			return slices.Contains([]string{strings.ToLower(s[0]), "default", "all", "everything"}, strings.ToLower(word))
		}
		if len(args) == 1 || slices.ContainsFunc(args[1:], wanted) {
			parts = append(parts, "# "+s[0]+"\n"+s[1]+"\n")
		}
	}
	return answer(text(strings.ReplaceAll(strings.Join(parts, "\n"), "\n", "\r\n")))
}

func clock(*conn, []string) *call {
	now := time.Now()
	return answer(array(text(strconv.FormatInt(now.Unix(), 10)), text(strconv.Itoa(now.Nanosecond()/1000))))
}

// describe is COMMAND. Without DOCS, redis-cli falls back on its own hints.
func describe(_ *conn, args []string) *call {
	names := slices.Sorted(maps.Keys(commands))
	sub, item := "info", description
	if len(args) > 1 {
		sub = strings.ToLower(args[1])
	}
	switch {
	case sub == "count" && len(args) == 2:
		return answer(integer(int64(len(names))))
	case sub == "list" && len(args) == 2:
		item = text
	case sub != "info" || len(args) > 1024:
		return badSubcommand(args, "COUNT, INFO and LIST")
	case len(args) > 2:
		names = args[2:]
	}
	items := make([]reply, len(names))
	for i, name := range names {
		items[i] = item(strings.ToLower(name))
	}
	return answer(array(items...))
}

func description(name string) reply {
	cmd, ok := commands[name]
	if !ok {
		return null
	}
	flag := [...]string{open: "no_auth", keyless: "fast", reads: "readonly", writes: "write"}[cmd.access]
	firstKey := boolean(cmd.lastKey != 0)
	return array(text(name), integer(int64(cmd.arity)), array(status(flag)), firstKey, integer(int64(cmd.lastKey)), firstKey)
}
