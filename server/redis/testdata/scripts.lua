-- One script a line. Each must get the answer that redis-server gives, or fail as it does.
return {1, 2.9, -2.9, 'a', true, false, 'after', nil, 'lost'}
return {KEYS[1], ARGV[1], ARGV[2], #KEYS, #ARGV, type(ARGV[1])}
return {{}, {{1}}, {ok='fine'}, {err='MY error'}}
return redis.status_reply('two\r\nlines')
return redis.error_reply('WRONG thing')
return redis.error_reply('word')
return {redis.sha1hex(''), redis.sha1hex('a\0'), redis.replicate_commands(), redis.REPL_ALL, redis.LOG_WARNING}
redis.log(redis.LOG_DEBUG, 'x'); redis.set_repl(redis.REPL_ALL); return #redis.call('time')
return {double=3.25}
return {map={a=1}}
return {set={a=true}}
return {big_number='123456789012345678901234567890'}
return {verbatim_string={format='txt', string='hi'}}
redis.setresp(3); return {true, false, type(redis.call('get', 'absent'))}
return {redis.call('ping'), redis.call('echo', 0.1), redis.call('echo', 1e15), redis.call('echo', 1700000000123), redis.call('get', 'absent')}
return redis.pcall('incrby', 'k', 'x')
return redis.call('incrby', 'k', 'x')
return {type(redis.pcall('nope')), redis.pcall('get').err, redis.pcall('get', {}).err, redis.pcall().err, redis.pcall('multi').err}
return {pcall(redis.call, 'incrby', 'k', 'x')}
error('plain')
error({err='CODE table'})
error('bare', 0)
return undefined
leak = 1
redis.call = nil
string.rep = nil
rawset(string, 'x', 1)
setmetatable(_G, nil)
table.insert(math, 1)
return os.time()
return io.open('x')
return require('os')
return dofile('x')
return 1 +
return nil + 1
return {} .. 'x'
return #5
local t; t.x = 1
local t = {}; t[nil] = 1
for i = 1, 'x' do end
local function f() return f() + 1 end return f()
return {tostring(1e15), tostring(1e14), tostring(0.1), tostring(-0.5), tostring(1/3), 2^53 .. '', 1e100 .. '', 1/0 .. '', 10/2 .. '|' .. 1700000000123.5}
return {tonumber('1e3'), tonumber('0x10'), tonumber(' 5 '), tonumber('010'), tonumber('z', 36), tonumber('ff', 16), tostring(tonumber('')), tostring(tonumber('1_0')), tostring(tonumber('5x')), tostring(tonumber(false))}
return {'010' + 1, 010, '3' * '4', -'2', '7' % 4, -7 % 3, 7 % -3, 2 ^ 10, '1e2' / 4, 0xff}
local n = 0; for i = '1', ARGV[1] do n = n + i end; for i = 10, 1, -3 do n = n + i end; return n
local a, b, t = 1, 2, {1, 2}; a, b = b, a; t[1], t[2] = t[2], t[1]; local i = 1; i, t[i] = 2, 9; return {a, b, t, i}
local t = {}; local function f() return 1, 2, 3 end; t.a, t.b, t.c, t.d = 0, f(); t.e = f(); return {t.a, t.b, t.c, t.d, t.e, #{f(), f()}, #{1, x=f()}, (f())}
local t = {n=1, u={}}; function t:add(d) self.n = self.n + d; return self end; function t.u.f(...) return select('#', ...) end; return {t:add(2):add(3).n, t.u.f(nil, nil), select(-1, 1, 2), select(2, 'a', 'b', 'c')}
local function fib(n) if n < 2 then return n end return fib(n-1) + fib(n-2) end return fib(15)
local n = 0; local function bump() n = n + 1 end; pcall(error, 'x'); bump(); pcall(function() bump(); error('y') end); bump(); return n
local fs = {}; for i = 1, 3 do fs[i] = function() i = i + 1; return i end end; return {fs[1](), fs[1](), fs[3]()}
return {pcall(error, 'x', 0)}
return {pcall(pcall, function() return 1, 2 end)}
return {xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}
return {select(2, pcall(function() error('where') end)), select(2, pcall(error, {code=5})).code, assert(1, 2)}
local log = {}; local t = setmetatable({}, {__index=function(_, k) return k end, __newindex=function(t, k, v) log[#log+1] = k; rawset(t, k, v) end, __call=function(_, x) return x end, __concat=function() return 'c' end, __tostring=function() return 's' end}); t.a = 1; t.a = 2; return {log, t.a, t.b, t(4), 'x' .. 'y' .. t, tostring(t)}
local i = 0; repeat local j = i; i = i + 1 until j >= 3; while true do i = i + 1; if i > 9 then break end end; return i
local t = {3, 1, 2}; table.sort(t); table.insert(t, 4); table.insert(t, 1, 0); local r = table.remove(t, 2); table.remove(t); return {t, r, table.concat(t, ','), table.getn(t), table.maxn({[7]=1}), table.concat({1.5, 'a', 'b'}, '', 1, 2), unpack({1, 2, 3}, 2)}
local t = {'b', 'c', 'a'}; table.sort(t, function(x, y) return x > y end); return {t, table.remove({}), table.concat({})}
return table.concat({{}})
local n, t = 0, {1, 2, x=3, [1e9]=4, [-1]=5, [1.5]=6}; for k, v in pairs(t) do n = n + v; t[k] = nil end; for i, v in ipairs({1, 2, nil, 4}) do n = n + v end; return {n, tostring(next(t))}
return #{unpack({}, 1, 9000)}
local s = 'Hello\255'; return {s:len(), s:upper(), s:lower(), s:reverse(), s:sub(2, -2), s:sub(-100, 2), s:sub(4, 2), s:sub(0), s:rep(2), s:rep(-1), string.char(0, 65), s:byte(), s:byte(-1), s:byte(2, 3)}
return string.format('%d %5d %-5d| %05d %+d %i %x %X %#x %o %c %%', 1.9, 2, 3, 4, 5, '6', 255, 255, 255, 8, 65)
return string.format('%f %.2f %8.3f %e %.0f %g %g %g %.17g %.3g %G', 1.5, 2.675, 3, 12345.678, 2.5, 1e6, 100000, 0.00001, 0.1, 1234, 1e-10)
return string.format('%s %5s %-5s| %.2s %s %q %d', 'a', 'b', 'c', 'defg', 1.5, 'a"\n\0\r\\', 1700000000123)
return string.format('%100d', 1)
return string.format('%d')
return {string.find('a.b', '.', 1, true), string.find('abc', 'b()'), string.find('abc', '', 10), tostring(string.find('abc', '^b')), string.find('a=1', '(%w)=(%d)')}
return {string.match('  x y ', '^%s*(.-)%s*$'), string.match('f(a(b)c)d', '%b()'), string.match('THE (quick) fox', '%f[%a]%l+'), string.match('abab', '(ab)%1'), string.match('a-]', '[]-]+'), string.match('k:12', '[^:]+$'), string.match('ab', 'a?c?b'), string.match('a$b', 'a$b'), string.match('1.5e3', '^[%d.]+', -5)}
local out = {}; for k, v in string.gmatch('a=1, b=2', '(%w+)=(%w+)') do out[#out+1] = k .. v end; for e in string.gmatch('ab', 'x*') do out[#out+1] = e end; return out
return {{string.gsub('hello world', 'o', '0')}, {string.gsub('abc', '', '-')}, {string.gsub('abc', '%w', '%0%0', 2)}, {string.gsub('a b', '(%w) (%w)', '%2 %1 %%')}, {string.gsub('$a $b', '%$(%w)', {a=1})}, {string.gsub('abc', '.', function(c) if c ~= 'b' then return c:upper() end end)}, {string.gsub('aaa', '^a', 'b')}, {string.gsub('abc', 'b*', 'x')}}
return string.find('a', '[a')
return string.find('a', '(a')
return string.gsub('a', 'a', '%2')
return {math.floor(-1.5), math.ceil(1.2), math.max(1, '5', 3), math.min(4, 2), math.abs(-3), math.fmod(-7, 3), math.sqrt(16), math.pow(2, 5), tostring(math.huge), math.pi .. '', math.log(math.exp(2)) + 0.5, math.random(5, 5), math.modf(3.7)}
return {bit.band(0xff, 0x0f, 3), bit.bor(1, 2), bit.bxor(5, 1), bit.bnot(0), bit.lshift(1, 31), bit.rshift(-1, 28), bit.arshift(-256, 4), bit.rol(1, 33), bit.ror(1, 1), bit.tobit(2^32 + 5), bit.bswap(1), bit.tohex(255), bit.tohex(255, -4)}
return {cjson.encode({1, 'a/"\n\1\255', true, cjson.null, {}, {a={1.5}}}), cjson.encode({[1]=1, [3]=3}), cjson.encode(1700000000123456), cjson.encode({[0]=1}), cjson.encode(nil)}
return cjson.encode({[100]=1})
return cjson.encode(0/0)
local t = {}; t[1] = t; return cjson.encode(t)
local v = cjson.decode(' {"a": [1, -2.5e1, "x\\u00e9\\ud83d\\ude00\\n\\/", null, true], "b": {}, "": "\255"} '); return {v.a[1], v.a[2], v.a[3], v.a[4] == cjson.null, v.a[5], #v.a, v.b, v[''], type(cjson.null), cjson.decode('7')}
return cjson.decode('[1,]')
return cjson.decode('{"a":1} x')
return cjson.decode('"\\ud83d"')
return cjson.decode('')
return cjson.decode(string.rep('[', 2000))
return cmsgpack.pack(0, 127, 128, 256, 65536, 2^32, -1, -32, -33, -128, -129, -32769, -2^31 - 1, 1.5, 0.1, true, false, nil, '', string.rep('x', 32), string.rep('x', 256), {}, {1, {2}}, {a=1}, {[2]=1})
local t = {}; for i = 1, 20 do t[i] = -i * 1000 end; local a, b, c = cmsgpack.unpack(cmsgpack.pack(t, {k='v'}, 0.25)); return {a, b.k, c * 4}
local t = {}; t[1] = t; return cmsgpack.pack(t)
return cmsgpack.unpack('\220\255\255')
return {struct.pack('>I2i4<hBb', 1, -2, 3, 255, -1), struct.pack('Lc0sxc2d', 3, 'abc', 'z', 'long', 1.5), struct.pack('!4bif', 1, 2, 0.5), struct.size('!bd'), struct.size('>I3')}
return {struct.unpack('>I2i4<hBb', struct.pack('>I2i4<hBb', 1, -2, 3, 255, -1))}
return {struct.unpack('dLc0s', 'x' .. struct.pack('dLc0s', 7, 3, 'abc', 'z'), 2)}
return struct.unpack('i4', 'ab')
local type = function(x) return type(x) .. '!' end; local function f(n) return n > 0 and f(n - 1) or type(n) end; local f = function() return f(2) end; return f()
local n = 0; repeat local function f(i) return i > 0 and f(i - 1) or 7 end; n = f(1) until (function() local f = function() return f(1) end; n = n + f(); return true end)(); return n
local a, b = {}, {}; return {tostring(a) == tostring(a), tostring(a) == tostring(b), tostring(a):match('^table: 0x%x+$') ~= nil}
local t, n = {[5e6] = 1}, 0; t[20270104] = 2; rawset(t, 6e7, 3); for k, v in pairs(t) do n = n + k * v end; return {n, #t, t[20270104]}
