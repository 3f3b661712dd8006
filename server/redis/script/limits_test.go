package script

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/server/redis/resp"
)

func jobOf(t testing.TB, source string, args ...string) Job {
	t.Helper()
	s, err := Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return Job{Script: s, Args: args, Call: func([]string) (resp.Reply, error) { return resp.OK, nil }}
}

func TestNoScriptOutlastsItsTime(t *testing.T) {
	engine := NewEngine(20 * time.Millisecond)
	for _, source := range []string{
		"while true do end",
		"repeat pcall(function() while true do end end) until false",
		"xpcall(function() while true do end end, function() while true do end end)",
		"string.find(string.rep('a', 100), string.rep('a*', 30) .. 'b')",
		"string.gsub(string.rep('a', 100), string.rep('.-', 30) .. 'b', '')",
		"string.match(string.rep('(', 1e6), '%b()')",
		"string.find(string.rep('a', 4e6), string.rep('a', 2e6) .. 'b', 1, true)",
		"local s = string.rep('a', 1e6); local a, b = s .. 1, s .. 2; while a < b do end",
		"table.insert({}, -1e15, 1)",
		"table.sort({1, 2, 3}, function() while true do end end)",
		"while true do redis.call('ping') end",
	} {
		job := jobOf(t, source)
		if _, err := engine.RunBrief(job); !errors.Is(err, ErrNotBrief) {
			t.Errorf("%s: a brief run ends with %v", source, err)
		}
		if reply, err := engine.Run(t.Context(), job); !errors.Is(err, errTime) {
			t.Errorf("%s ends with %q, %v", source, reply.Data, err)
		}
	}
}

// The heap is measured while the script still has all that it took.
func TestNoScriptOutgrowsItsMemory(t *testing.T) {
	const keep = "local big, list = string.rep('x', 1e5), {}; for i = 1, 1e9 do "
	engine := NewEngine(time.Hour)
	for _, source := range []string{
		"string.rep('abc', 1e18)",
		"local s = 'x'; while true do s = s .. s end",
		keep + "local t = {}; t[1e5] = 1; list[i] = t end",
		keep + "list[i] = {[1e5] = 1} end",
		keep + "list[i] = rawset({}, 1e5, 1) end",
		keep + "list[i] = {}; table.insert(list[i], 1e5, 1) end",
		keep + `list[i] = cmsgpack.unpack('\129\206\0\1\255\255\1') end`,
		keep + "tostring({}) end",
		"local s = string.rep('x', 1e4); string.gsub(s, '', s)",
		"local s = string.rep('x', 1e6); table.concat({string.byte(s, 1, 1000)}, s)",
		"local t = {string.rep('x', 1e4)}; for i = 1, 15 do t = {t, t, t} end return t",
		"local t = {string.rep('x', 1e4)}; for i = 1, 15 do t = {t, t, t} end cjson.encode(t)",
		"local t = {string.rep('x', 1e4)}; for i = 1, 14 do t = {t, t, t} end cmsgpack.pack(t)",
		"cjson.decode('[' .. string.rep('{\"a\":1},', 1e6) .. '1]')",
		keep + "list[i] = i + 0.5 end",
		keep + "list[i + 0.5] = true end",
		keep + "list = {list} end",
		keep + "list = {next = list} end",
		keep + "local t = {}; t.next = list; list = t end",
		keep + "local last = list; list = function() return last, i end end",
		keep + "list[i] = big:upper() end",
		keep + "list[i] = string.format('%s%s', big, big) end",
		keep + "list[i] = select(2, pcall(error, big)) end",
		keep + "list[i] = select(2, pcall(function() return (nil)[big] end)) end",
		keep + "list[i] = string.gmatch(big, 'x') end",
		keep + "list[i] = {big:byte(1, 7000)} end",
		keep + "pcall(function() list[i] = big .. i end) end",
	} {
		job := jobOf(t, source)
		probe := &heapProbe{Context: t.Context()}
		before := liveHeap()
		m, now := newMachine(), time.Now()
		m.meter = meter{engine: engine, ctx: probe, started: now, rested: now, large: true}
		probe.meter = &m.meter
		reply, err := m.run(job)
		if !errors.Is(err, errMemory) {
			t.Errorf("%s ends with %.200q, %v", source, reply.Data, err)
		}
		if took := probe.heap - before; probe.heap > 0 && took > probe.counted+2<<20 {
			t.Errorf("%s has %d bytes when %d are counted", source, took, probe.counted)
		}
	}
}

// heapProbe measures the heap once, when a script that has taken much asks whether to go on.
type heapProbe struct {
	context.Context
	meter         *meter
	heap, counted int
}

func (p *heapProbe) Err() error {
	if p.heap == 0 && p.meter.memory > MaxMemory/4 {
		p.heap, p.counted = liveHeap(), p.meter.memory
		// The rest would only take time.
		p.meter.memory = MaxMemory
	}
	return nil
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestDeepScriptsFailWithoutHarm(t *testing.T) {
	for _, source := range []string{
		"return " + strings.Repeat("{", 50_000) + strings.Repeat("}", 50_000),
		"return 1" + strings.Repeat("+1", 50_000),
		strings.Repeat("do ", 10_000) + strings.Repeat("end ", 10_000),
		"::top:: goto top",
		strings.Repeat(" ", MaxSource+1),
	} {
		if _, err := Compile(source); err == nil {
			t.Errorf("%.40s compiles", source)
		}
	}
	engine := NewEngine(time.Minute)
	for _, source := range []string{
		"local function f() return f() end f()",
		"local function f() assert(pcall(f)) end f()",
		"local function f(...) return f(1, 2, 3, unpack({}, 1, 7000), ...) end f()",
		"local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return t.x",
		"local function f() string.gsub('a', 'a', f) end f()",
		"string.find(string.rep('a', 1e4), string.rep('a?', 1e4))",
		"cmsgpack.unpack(string.rep('\\145', 1e5))",
	} {
		if reply, err := engine.Run(t.Context(), jobOf(t, source)); reply.Kind != resp.KindError && !errors.Is(err, ErrLimit) {
			t.Errorf("%s ends with %v, %v", source, reply, err)
		}
	}
}

func TestLargeArgumentsMakeAScriptLong(t *testing.T) {
	job := jobOf(t, "for i = 1, 100 do redis.call('set', 'k', 'v', ARGV[1]) end", strings.Repeat("X", 1<<20))
	if _, err := NewEngine(time.Minute).RunBrief(job); !errors.Is(err, ErrNotBrief) {
		t.Errorf("a brief run ends with %v", err)
	}
}

func TestCrowdOfSlowScriptsLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, end := NewEngine(time.Hour), make(chan struct{})
		var running sync.WaitGroup
		crowd := func(source func(i int) string) {
			for i := range 2 * maxLong {
				job := jobOf(t, source(i))
				job.Owner, job.Call = "crowd", func([]string) (resp.Reply, error) {
					<-end
					return resp.OK, nil
				}
				running.Go(func() { _, _ = engine.Run(t.Context(), job) })
			}
			synctest.Wait()
		}
		served := func(owner string) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			job := jobOf(t, "return 1")
			job.Owner = owner
			if _, err := engine.Run(ctx, job); err != nil {
				t.Errorf("a script of %s ends with %v", owner, err)
			}
		}
		crowd(func(int) string { return "redis.call('ping')" })
		served("crowd")
		crowd(func(i int) string { return fmt.Sprintf("redis.call('echo', %d)", i) })
		served("another")
		close(end)
		running.Wait()
		if left := len(engine.owners.byKey) + len(engine.scripts.byKey); left != 0 {
			t.Errorf("%d shares are left", left)
		}
	})
}

// One machine runs the scripts of all tokens.
func TestScriptLeavesNothingForTheNext(t *testing.T) {
	m, engine := newMachine(), NewEngine(time.Minute)
	run := func(source string, args ...string) resp.Reply {
		now := time.Now()
		m.meter = meter{engine: engine, ctx: t.Context(), started: now, rested: now}
		reply, err := m.run(jobOf(t, source, args...))
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	for _, source := range []string{
		"x = 1", "_G.x = 1", "rawset(_G, 'x', 1)", "function x() end", "type = nil", "math.x, string.x = 1, 1", "function redis:x() end",
		"table.insert(cjson, 1)", "setmetatable(bit, {})", "setmetatable(cjson.null, {})", "getmetatable('').__index = {}",
		"getmetatable(_G).__index.x = 1", "setmetatable({}, {__newindex = table}).x = 1", "_G['(set)'] = 1", "('').x = 1",
		"return loadstring", "return load", "return setfenv", "return getfenv", "return debug", "return coroutine", "return package", "return print",
	} {
		if reply := run(source, "secret"); reply.Kind != resp.KindError {
			t.Errorf("%s is allowed", source)
		}
	}
	if reply := run("return #ARGV + #KEYS"); reply.Kind != resp.KindInteger || reply.Number != 0 {
		t.Errorf("the next script answers %v", reply)
	}
}

// fuzz runs a function of the library on any input. It may refuse, but not break.
func fuzz(f *testing.F, source string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, "a(b)1 \x00")
	}
	engine, job := NewEngine(time.Minute), jobOf(f, source)
	f.Fuzz(func(t *testing.T, a, b string) {
		job.Args = []string{a, b}
		reply, err := engine.RunBrief(job)
		if err != nil && !errors.Is(err, ErrNotBrief) || reply.Kind == resp.KindInteger {
			t.Fatalf("ends with %v, %v", reply, err)
		}
	})
}

func FuzzJSON(f *testing.F) {
	fuzz(f, `local once = cjson.encode(cjson.decode(ARGV[1]))
		local ok, again = pcall(cjson.decode, once)
		return not ok or cjson.encode(again) ~= once`, `{"a":[1,"\u00e9\n",null]}`, `"\ud83d\ude00`, `[1e5,true`)
}

func FuzzMsgpack(f *testing.F) {
	fuzz(f, "cmsgpack.pack(cmsgpack.unpack(ARGV[1]))", "\x92\x01\xa1a", "\x81\xcb\x00\x00\x00\x00\x00\x00\x00\x01\xd9\x01a", "\xdf\xff\xff\xff\xff")
}

func FuzzFormats(f *testing.F) {
	fuzz(f, `pcall(struct.unpack, ARGV[1], ARGV[2]) pcall(struct.pack, ARGV[1], 1, ARGV[2], -3) pcall(struct.size, ARGV[1])
		pcall(string.format, ARGV[1], 1.5, ARGV[2]) tonumber(ARGV[1])`, ">i3c0s!2d", "%5.2f %q %", "bc0i0")
}

func FuzzPattern(f *testing.F) {
	fuzz(f, "pcall(string.gsub, ARGV[2], ARGV[1], ARGV[1]) string.find(ARGV[2], ARGV[1], -3)", "^(%a-)%b()()%1$", "%f[^%z][]a-c%]]*", "(%")
}

func FuzzCompile(f *testing.F) {
	f.Add("local t = {1, [2] = 'x' .. 1}; t.a, t[1] = ...; function t:f() return self:g() end for i = 1, #t do end")
	f.Add("#!lua flags=no-writes\nreturn")
	engine := NewEngine(time.Minute)
	f.Fuzz(func(t *testing.T, source string) {
		job := jobOf(t, "")
		if s, err := Compile(source); err == nil {
			job.Script = s
			_, _ = engine.RunBrief(job) // Any outcome but a crash will do.
		}
	})
}
