package script

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"

	lua "github.com/yuin/gopher-lua"

	"github.com/kringle/kringle/server/redis/resp"
)

const (
	maxCallDepth = 1000
	// maxStack is in values. Redis unpacks 8,000 at most.
	maxStack   = 1 << 15
	stackBytes = 16 * maxStack
	// maxDepth bounds the nesting of tables that are encoded, decoded or returned.
	maxDepth = 1000
)

// machine is a Lua state with the libraries. It runs one script at a time, and none
// leaves anything in it.
type machine struct {
	meter
	main *lua.LState
	// threads has one for each level of pcall, of which so many are in use.
	threads []*lua.LState
	depth   int
	// env is empty but for the hooks, so that each assignment to a global can be refused.
	env, globals *lua.LTable
	// sealed is the metatable of the libraries.
	sealed *lua.LTable
	null   *lua.LUserData
	random *rand.PCG

	job Job
	// resp3 says that the script has called redis.setresp(3).
	resp3 bool
	// numbers has the objects that the script has turned into text.
	numbers map[lua.LValue]int
}

func newMachine() *machine {
	L := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, MinimizeStackMemory: true,
		RegistrySize: 256, RegistryMaxSize: maxStack, RegistryGrowStep: 2048,
	})
	m := &machine{main: L, env: L.G.Global, globals: L.NewTable(), null: L.NewUserData(), random: rand.NewPCG(0, 0)}
	m.sealed = m.metatable(map[string]lua.LGFunction{})
	L.SetFuncs(m.env, m.hooks())
	m.openLibraries()

	m.globals.Metatable = m.metatable(map[string]lua.LGFunction{"__index": func(L *lua.LState) int {
		L.RaiseError("Script attempted to access nonexistent global variable '%.64s'", L.Get(2))
		return 0
	}})
	guard := m.metatable(map[string]lua.LGFunction{"__newindex": refuseChange})
	guard.RawSetString("__index", m.globals)
	m.env.Metatable = guard
	L.SetContext(stepper{context.Background(), &m.meter})
	return m
}

// metatable makes one that getmetatable does not give away.
func (m *machine) metatable(methods map[string]lua.LGFunction) *lua.LTable {
	t := m.main.SetFuncs(m.main.NewTable(), methods)
	t.RawSetString("__metatable", lua.LFalse)
	return t
}

func (m *machine) library(name string, functions map[string]lua.LGFunction) *lua.LTable {
	t := m.main.SetFuncs(m.main.NewTable(), functions)
	t.Metatable = m.sealed
	m.globals.RawSetString(name, t)
	return t
}

func (m *machine) openLibraries() {
	m.openBase()
	m.openString()
	m.openTable()
	m.openMath()
	m.openBit()
	m.openJSON()
	m.openMsgpack()
	m.openStruct()
	m.openRedis()
}

func (m *machine) run(job Job) (reply resp.Reply, err error) {
	m.job, m.resp3, m.numbers = job, false, map[lua.LValue]int{}
	m.random.Seed(rand.Uint64(), rand.Uint64())
	defer m.forget()
	defer func() {
		// Only a limit panics this far, while the result is being converted.
		if cause := recover(); cause != nil && m.failure == nil {
			m.failure = fmt.Errorf("%w: %v", ErrLimit, cause)
		}
		err = m.failure
	}()
	m.globals.RawSetString("KEYS", m.list(job.Keys))
	m.globals.RawSetString("ARGV", m.list(job.Args))
	m.main.Push(m.main.NewFunctionFromProto(job.Script.proto))
	if raised := m.protect(m.main, 0, 1); raised != nil {
		return m.errorReply(raised), nil
	}
	return m.toReply(m.main.Get(-1), 0), nil
}

func (m *machine) forget() {
	m.job, m.numbers = Job{}, nil
	m.globals.RawSetString("KEYS", lua.LNil)
	m.globals.RawSetString("ARGV", lua.LNil)
	m.main.SetTop(0)
	if len(m.threads) > 1 {
		m.threads = []*lua.LState{m.threads[0]}
	}
}

// list does not pay for the words, which the connection has done.
func (m *machine) list(words []string) *lua.LTable {
	t := m.newTable(len(words), 0)
	for _, word := range words {
		t.Append(lua.LString(word))
	}
	return t
}

// protect calls the function on L's stack, and returns the error that it has raised.
func (m *machine) protect(L *lua.LState, args, results int) *lua.ApiError {
	raised, _ := errors.AsType[*lua.ApiError](L.PCall(args, results, nil))
	switch {
	case m.failure != nil:
		m.abort(m.failure)
	case raised == nil:
	case raised.Type == lua.ApiErrorPanic:
		m.abort(fmt.Errorf("%w: %.200s", ErrLimit, raised.Object))
	case raised.Object.Type() == lua.LTString:
		m.charge(stringBytes + len(raised.Object.String())) // The position was put before it.
	}
	return raised
}

var position = regexp.MustCompile(chunkName + `:\d+`)

func (m *machine) errorReply(raised *lua.ApiError) resp.Reply {
	message, ok := textField(raised.Object, "err")
	if !ok {
		message = "ERR " + m.describe(raised.Object)
	}
	return resp.Errorf("%s script: %s, on @%s.", message[:min(len(message), maxLine)], m.job.Script.SHA, position.FindString(raised.StackTrace))
}
