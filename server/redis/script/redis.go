package script

import (
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/kringle/kringle/server/redis/resp"
)

const (
	// Dialect is the Redis release whose answers the port follows. Clients choose their commands by it.
	Dialect       = "7.0.0"
	dialectNumber = 0x070000

	// callSteps is what a command counts as, since it may wait for the ring.
	callSteps = 200
	// maxLine bounds the text of a status or an error.
	maxLine = 64 << 10
)

func (m *machine) openRedis() {
	ignore := func(*lua.LState) int { return 0 }
	library := m.library("redis", map[string]lua.LGFunction{
		"pcall": func(L *lua.LState) int { return push(L, m.fromReply(L, m.command(L))) },
		"call": func(L *lua.LState) int {
			reply := m.command(L)
			if reply.Kind == resp.KindError {
				L.Error(m.fromReply(L, reply), 0)
			}
			return push(L, m.fromReply(L, reply))
		},
		"status_reply": func(L *lua.LState) int { return push(L, m.wrap(L, "ok", lua.LString(argString(L, 1)))) },
		"error_reply": func(L *lua.LState) int {
			message := strings.TrimPrefix(argString(L, 1), "-")
			message = message[:min(len(message), maxLine)]
			if !strings.Contains(message, " ") {
				message = "ERR " + message
			}
			return push(L, m.wrap(L, "err", m.part(message)))
		},
		"sha1hex": func(L *lua.LState) int {
			if L.GetTop() != 1 {
				L.RaiseError("wrong number of arguments")
			}
			s, _ := toString(L.Get(1))
			m.charge(len(s))
			return push(L, m.part(SHA(s)))
		},
		"setresp": func(L *lua.LState) int {
			version := argInt(L, 1)
			if version != 2 && version != 3 {
				L.RaiseError("RESP version must be 2 or 3.")
			}
			m.resp3 = version == 3
			return 0
		},
		"replicate_commands": func(L *lua.LState) int { return push(L, lua.LTrue) },
		"set_repl":           ignore,
		"log":                ignore,
	})
	for name, n := range map[string]lua.LNumber{
		"LOG_DEBUG": 0, "LOG_VERBOSE": 1, "LOG_NOTICE": 2, "LOG_WARNING": 3,
		"REPL_NONE": 0, "REPL_AOF": 1, "REPL_SLAVE": 2, "REPL_REPLICA": 2, "REPL_ALL": 3,
		"REDIS_VERSION_NUM": dialectNumber,
	} {
		library.RawSetString(name, n)
	}
	library.RawSetString("REDIS_VERSION", lua.LString(Dialect))
	m.globals.RawSetString("server", library) // Valkey's name
}

func (m *machine) command(L *lua.LState) resp.Reply {
	if L.GetTop() == 0 {
		return resp.Errorf("ERR Please specify at least one argument for this redis lib call")
	}
	args, steps := make([]string, L.GetTop()), 0
	for i := range args {
		switch v := L.Get(i + 1).(type) {
		case lua.LString:
			args[i], steps = string(v), steps+len(v)/bytesPerStep
		case lua.LNumber:
			args[i] = formatNumber(float64(v), 17)
		default:
			return resp.Errorf("ERR Lua redis lib command arguments must be strings or integers")
		}
	}
	m.work(callSteps + len(args) + steps)
	if m.brief {
		// The ring may be far away, and that makes no script long.
		defer m.excuse(time.Now())
	}
	reply, err := m.job.Call(args)
	if err != nil {
		m.abort(err)
	}
	return reply
}

// wrap makes a table with one field.
func (m *machine) wrap(L *lua.LState, name string, value lua.LValue) *lua.LTable {
	t := m.newTable(0, 1)
	m.store(L, t, lua.LString(name), value)
	return t
}

func (m *machine) fromReply(L *lua.LState, r resp.Reply) lua.LValue {
	m.charge(stringBytes + len(r.Data))
	switch r.Kind {
	case resp.KindInteger:
		return lua.LNumber(r.Number)
	case resp.KindBulk:
		return lua.LString(r.Data)
	case resp.KindStatus:
		return m.wrap(L, "ok", lua.LString(r.Data))
	case resp.KindError:
		return m.wrap(L, "err", lua.LString(r.Data))
	case resp.KindNull:
		if m.resp3 {
			return lua.LNil
		}
		return lua.LFalse
	}
	t := m.newTable(len(r.Items), 0)
	for i, item := range r.Items {
		t.RawSetInt(i+1, m.fromReply(L, item))
	}
	return t
}

// toReply pays for each part, since a small table can hold one large string many times.
func (m *machine) toReply(v lua.LValue, depth int) resp.Reply {
	m.charge(2 * resp.Overhead)
	switch v := v.(type) {
	case lua.LString:
		m.charge(len(v))
		return resp.Text(string(v))
	case lua.LNumber:
		return resp.Integer(toInteger(float64(v)))
	case lua.LBool:
		reply := resp.Flag(bool(v))
		if m.resp3 {
			reply.Kind = resp.KindBoolean
		} else if !v {
			return resp.Null
		}
		return reply
	case *lua.LTable:
		return m.tableReply(v, depth+1)
	}
	return resp.Null
}

func (m *machine) tableReply(t *lua.LTable, depth int) resp.Reply {
	if depth > maxDepth {
		return resp.Errorf("ERR reached lua stack limit")
	}
	if reply, ok := m.lineReply(t); ok {
		return reply
	}
	reply := resp.Array()
	add := func(v lua.LValue) { reply.Items = append(reply.Items, m.toReply(v, depth)) }
	if pairs, ok := t.RawGetString("map").(*lua.LTable); ok {
		reply.Kind = resp.KindMap
		for key, value := range m.pairs(pairs) {
			add(key)
			add(value)
		}
	} else if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		reply.Kind = resp.KindSet
		for key := range m.pairs(members) {
			add(key)
		}
	} else {
		for i := 1; t.RawGetInt(i) != lua.LNil; i++ {
			add(t.RawGetInt(i))
		}
	}
	return reply
}

// lineReply converts the tables that stand for one value.
func (m *machine) lineReply(t *lua.LTable) (resp.Reply, bool) {
	line := func(kind resp.Kind, text string) (resp.Reply, bool) {
		text = text[:min(len(text), maxLine)]
		m.charge(3 * len(text)) // A byte that is not UTF-8 becomes three.
		return resp.Reply{Kind: kind, Data: resp.Status(text).Data}, true
	}
	if text, ok := textField(t, "err"); ok {
		return line(resp.KindError, text)
	}
	if text, ok := textField(t, "ok"); ok {
		return line(resp.KindStatus, text)
	}
	if n, ok := t.RawGetString("double").(lua.LNumber); ok {
		return line(resp.KindDouble, formatNumber(float64(n), 17))
	}
	if text, ok := textField(t, "big_number"); ok {
		return line(resp.KindBigNumber, text)
	}
	verbatim := t.RawGetString("verbatim_string")
	format, hasFormat := textField(verbatim, "format")
	text, hasText := textField(verbatim, "string")
	if !hasFormat || !hasText {
		return resp.Reply{}, false
	}
	m.charge(len(text))
	data := []byte("   :")
	copy(data[:3], format)
	return resp.Reply{Kind: resp.KindVerbatim, Data: append(data, text...)}, true
}
