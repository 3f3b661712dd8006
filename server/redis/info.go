package redis

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/server/redis/resp"
	"github.com/kringle/kringle/server/redis/script"
)

// settings are what tools ask for, as the Redis settings nearest to how a ring behaves.
var settings = [][2]string{
	{"appendfsync", "always"}, {"appendonly", "yes"}, {"databases", "1"},
	{"maxmemory", "0"}, {"maxmemory-policy", "noeviction"}, {"save", ""},
}

func config(_ *conn, args []string) *call {
	if !strings.EqualFold(args[1], "get") || len(args) < 3 {
		return badSubcommand(args, "GET")
	}
	var pairs []resp.Reply
	for _, s := range settings {
		if slices.ContainsFunc(args[2:], func(pattern string) bool { return match(strings.ToLower(pattern), s[0]) }) {
			pairs = append(pairs, resp.Text(s[0]), resp.Text(s[1]))
		}
	}
	return answer(resp.Map(pairs...))
}

func info(c *conn, args []string) *call {
	stats := c.server.Stats()
	sections := [][2]string{
		{"Server", fmt.Sprintf("redis_version:%s\nserver_name:kringle\nredis_mode:standalone\nuptime_in_seconds:%d",
			script.Dialect, time.Since(c.server.started)/time.Second)},
		{"Clients", fmt.Sprintf("connected_clients:%d\nmaxclients:%d", stats.Clients, c.server.cfg.MaxClients)},
		{"Persistence", "loading:0"},
		{"Stats", fmt.Sprintf("total_commands_processed:%d\nevicted_clients:%d", stats.Commands, stats.Dropped)},
		{"Replication", "role:master"},
		{"Cluster", "cluster_enabled:0"},
	}
	var parts []string
	for _, s := range sections {
		wanted := func(word string) bool {
			// A script can pass thousands of huge words, so none is copied.
			return slices.ContainsFunc([]string{s[0], "default", "all", "everything"}, func(name string) bool { return strings.EqualFold(name, word) })
		}
		if len(args) == 1 || slices.ContainsFunc(args[1:], wanted) {
			parts = append(parts, "# "+s[0]+"\n"+s[1]+"\n")
		}
	}
	return answer(resp.Text(strings.ReplaceAll(strings.Join(parts, "\n"), "\n", "\r\n")))
}

// clock reads the time when it runs, since a script that is run again must not go back in it.
func clock(*conn, []string) *call {
	return &call{run: func(*view) resp.Reply {
		now := time.Now()
		return resp.Array(resp.Text(strconv.FormatInt(now.Unix(), 10)), resp.Text(strconv.Itoa(now.Nanosecond()/1000)))
	}}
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
		return answer(resp.Integer(int64(len(names))))
	case sub == "list" && len(args) == 2:
		item = resp.Text
	case sub != "info" || len(args) > 1024:
		return badSubcommand(args, "COUNT, INFO and LIST")
	case len(args) > 2:
		names = args[2:]
	}
	items := make([]resp.Reply, len(names))
	for i, name := range names {
		items[i] = item(strings.ToLower(name))
	}
	return answer(resp.Array(items...))
}

func description(name string) resp.Reply {
	cmd, ok := commands[name]
	if !ok {
		return resp.Null
	}
	flag := [...]string{open: "no_auth", keyless: "fast", reads: "readonly", writes: "write"}[cmd.access]
	firstKey := resp.Flag(cmd.keys.last != 0)
	return resp.Array(resp.Text(name), resp.Integer(int64(cmd.arity)), resp.Array(resp.Status(flag)),
		firstKey, resp.Integer(int64(cmd.keys.last)), resp.Integer(int64(cmd.keys.step)))
}
