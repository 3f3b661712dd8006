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

// scope says where a command may be used.
type scope uint8

const (
	anywhere scope = iota
	// unscripted commands may be queued by MULTI, but not called by a script.
	unscripted
	// immediate commands are not queued, but act on the transaction or the connection.
	immediate
	// solitary commands cannot be part of a transaction or script.
	solitary
)

// keyWords says which words are keys: every step-th from the first after the name up to
// the index last, where -1 is the end.
type keyWords struct{ last, step int }

var (
	noKey, oneKey, twoKeys = keyWords{}, keyWords{1, 1}, keyWords{2, 1}
	allKeys, keyPairs      = keyWords{-1, 1}, keyWords{-1, 2}
)

type command struct {
	// arity counts the words, the name too. A negative one is a minimum.
	arity  int
	access access
	scope  scope
	keys   keyWords
	// plan gets the words, with the name in lower case. It must not keep the slice.
	plan func(c *conn, args []string) *call
}

var commands map[string]command

// COMMAND reads the table that it is in, which an initializer cannot express.
func init() {
	commands = map[string]command{
		"auth":     {-2, open, solitary, noKey, auth},
		"hello":    {-1, open, solitary, noKey, hello},
		"quit":     {-1, open, immediate, noKey, quit},
		"reset":    {1, open, immediate, noKey, reset},
		"sentinel": {-2, open, solitary, noKey, sentinel},
		"ping":     {-1, keyless, anywhere, noKey, ping},
		"echo":     {2, keyless, anywhere, noKey, ping},
		"select":   {2, keyless, anywhere, noKey, selectDB},
		"time":     {1, keyless, anywhere, noKey, clock},
		"info":     {-1, keyless, anywhere, noKey, info},
		"client":   {-2, keyless, unscripted, noKey, client},
		"command":  {-1, keyless, unscripted, noKey, describe},
		"config":   {-2, keyless, unscripted, noKey, config},
		"role":     {1, keyless, unscripted, noKey, role},

		"get":      {2, reads, anywhere, oneKey, get},
		"strlen":   {2, reads, anywhere, oneKey, strlen},
		"getrange": {4, reads, anywhere, oneKey, getRange},
		"substr":   {4, reads, anywhere, oneKey, getRange},
		"set":      {-3, writes, anywhere, oneKey, set},
		"setnx":    {3, writes, anywhere, oneKey, setNX},
		"setex":    {4, writes, anywhere, oneKey, setEx(seconds)},
		"psetex":   {4, writes, anywhere, oneKey, setEx(milliseconds)},
		"getset":   {3, writes, anywhere, oneKey, getSet},
		"getdel":   {2, writes, anywhere, oneKey, getDel},
		"getex":    {-2, writes, anywhere, oneKey, getEx},
		"append":   {3, writes, anywhere, oneKey, appendTo},
		"setrange": {4, writes, anywhere, oneKey, setRange},

		"incr":        {2, writes, anywhere, oneKey, add(1)},
		"decr":        {2, writes, anywhere, oneKey, add(-1)},
		"incrby":      {3, writes, anywhere, oneKey, add(1)},
		"decrby":      {3, writes, anywhere, oneKey, add(-1)},
		"incrbyfloat": {3, writes, anywhere, oneKey, addFloat},

		"expire":      {-3, writes, anywhere, oneKey, expire(seconds)},
		"pexpire":     {-3, writes, anywhere, oneKey, expire(milliseconds)},
		"expireat":    {-3, writes, anywhere, oneKey, expire(unixSeconds)},
		"pexpireat":   {-3, writes, anywhere, oneKey, expire(unixMilliseconds)},
		"persist":     {2, writes, anywhere, oneKey, persist},
		"ttl":         {2, reads, anywhere, oneKey, timeLeft(seconds)},
		"pttl":        {2, reads, anywhere, oneKey, timeLeft(milliseconds)},
		"expiretime":  {2, reads, anywhere, oneKey, timeLeft(unixSeconds)},
		"pexpiretime": {2, reads, anywhere, oneKey, timeLeft(unixMilliseconds)},

		"type":     {2, reads, anywhere, oneKey, typeOf},
		"mget":     {-2, reads, anywhere, allKeys, mget},
		"exists":   {-2, reads, anywhere, allKeys, count(kv.Stat)},
		"touch":    {-2, reads, anywhere, allKeys, count(kv.Stat)},
		"del":      {-2, writes, anywhere, allKeys, count(kv.Remove)},
		"unlink":   {-2, writes, anywhere, allKeys, count(kv.Remove)},
		"delex":    {-2, writes, anywhere, oneKey, delEx},
		"mset":     {-3, writes, anywhere, keyPairs, mset(false)},
		"msetnx":   {-3, writes, anywhere, keyPairs, mset(true)},
		"rename":   {3, writes, anywhere, twoKeys, rename(true)},
		"renamenx": {3, writes, anywhere, twoKeys, rename(false)},
		"copy":     {-3, writes, anywhere, twoKeys, copyTo},
		"scan":     {-2, reads, solitary, noKey, scan},
		"keys":     {2, reads, solitary, noKey, keys},
		"dbsize":   {1, reads, solitary, noKey, dbSize},
		"flushdb":  {-1, writes, solitary, noKey, flush},
		"flushall": {-1, writes, solitary, noKey, flush},

		"multi":   {1, keyless, immediate, noKey, beginMulti},
		"exec":    {1, keyless, immediate, noKey, execMulti},
		"discard": {1, keyless, immediate, noKey, discard},
		"watch":   {-2, keyless, immediate, allKeys, watchKeys},
		"unwatch": {1, keyless, unscripted, noKey, unwatch},

		"eval":       {-3, writes, unscripted, noKey, eval},
		"evalsha":    {-3, writes, unscripted, noKey, eval},
		"eval_ro":    {-3, reads, unscripted, noKey, eval},
		"evalsha_ro": {-3, reads, unscripted, noKey, eval},
		"script":     {-2, keyless, unscripted, noKey, manageScripts},

		"publish":      {3, keyless, anywhere, noKey, publish},
		"spublish":     {3, keyless, anywhere, noKey, publish},
		"subscribe":    {-2, keyless, solitary, noKey, subscribe(byChannel)},
		"psubscribe":   {-2, keyless, solitary, noKey, subscribe(byPattern)},
		"ssubscribe":   {-2, keyless, solitary, noKey, subscribe(byShard)},
		"unsubscribe":  {-1, keyless, solitary, noKey, unsubscribe(byChannel)},
		"punsubscribe": {-1, keyless, solitary, noKey, unsubscribe(byPattern)},
		"sunsubscribe": {-1, keyless, solitary, noKey, unsubscribe(byShard)},
		"pubsub":       {-2, keyless, solitary, noKey, describeChannels},
	}
}

const onlyStrings = "a key holds a string; there are no hashes, lists, sets or streams, and so no job queues"

// refusals says why a command is missing, and what to use instead.
var refusals = byName(map[string]string{
	`hdel hexists hexpire hget hgetall hincrby hincrbyfloat hkeys hlen hmget hmset hpexpire hrandfield hscan hset hsetnx hstrlen hvals
	blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush lpushx lrange lrem lset ltrim rpop rpoplpush rpush rpushx
	sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember smove sort spop srandmember srem sscan sunion sunionstore
	bzmpop bzpopmax bzpopmin zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore zlexcount zmpop zmscore zpopmax zpopmin
	zrandmember zrange zrangebylex zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore
	zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore geoadd geodist geopos geosearch
	xack xadd xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup xrevrange xsetid xtrim`: onlyStrings,
	"msetex":                                "use MULTI, with one SET for each key",
	"move swapdb":                           "a ring is database 0; keep keys apart with prefixes",
	"fcall fcall_ro function":               "use EVAL",
	"monitor":                               "`peer watch` follows keys",
	"cluster readonly readwrite asking":     "every peer serves every key; connect as to a single server",
	"save bgsave bgrewriteaof wait waitaof": "each write is on a majority's disks before its reply; `peer export` makes a backup",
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
