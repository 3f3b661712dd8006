package redis

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
	"github.com/kringle/kringle/server/redis/script"
)

const (
	// scriptCacheBytes bounds the compiled scripts that a peer keeps.
	scriptCacheBytes = 32 << 20
	// briefJob bounds the time of all a job's scripts together, while others wait for it.
	briefJob = 100 * time.Millisecond
	// maxBriefCopied bounds the bytes that they write.
	maxBriefCopied = 16 << 20
)

var noScript = resp.Errorf("NOSCRIPT No matching script. Please use EVAL.")

// scripts keeps those that were used last, apart for each token.
type scripts struct {
	// compiling lets one large script compile at a time, which may take a second.
	compiling sync.Mutex

	mu    sync.Mutex
	cache *simplelru.LRU[scriptKey, *script.Script]
	size  int
}

type scriptKey struct {
	grant *tokens.Grant
	sha   string
}

func newScripts() *scripts {
	s := new(scripts)
	s.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ scriptKey, old *script.Script) { s.size -= old.Size }) // The size is valid.
	return s
}

func (s *scripts) find(grant *tokens.Grant, sha string) *script.Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, _ := s.cache.Get(scriptKey{grant, strings.ToLower(sha)})
	return found
}

func (s *scripts) load(grant *tokens.Grant, source string) (*script.Script, error) {
	if found := s.find(grant, script.SHA(source)); found != nil {
		return found, nil
	}
	if len(source) > script.MaxSource/16 {
		s.compiling.Lock()
		defer s.compiling.Unlock()
	}
	compiled, err := script.Compile(source)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := scriptKey{grant, compiled.SHA}
	s.cache.Remove(key)
	s.cache.Add(key, compiled)
	for s.size += compiled.Size; s.size > scriptCacheBytes; {
		s.cache.RemoveOldest()
	}
	return compiled, nil
}

func (s *scripts) flush(grant *tokens.Grant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.cache.Keys() {
		if key.grant == grant {
			s.cache.Remove(key)
		}
	}
}

func manageScripts(c *conn, args []string) *call {
	switch sub := strings.ToLower(args[1]); {
	case sub == "load" && len(args) == 3:
		loaded, err := c.server.scripts.load(c.grant, args[2])
		if err != nil {
			return answer(failed(err))
		}
		return answer(resp.Text(loaded.SHA))
	case sub == "exists" && len(args) > 2:
		var known []resp.Reply
		for _, sha := range args[2:] {
			known = append(known, resp.Flag(c.server.scripts.find(c.grant, sha) != nil))
		}
		return answer(resp.Array(known...))
	case sub == "flush" && len(args) <= 3:
		c.server.scripts.flush(c.grant)
		return answer(resp.OK)
	case sub == "kill" && len(args) == 2:
		return answer(resp.Errorf("NOTBUSY No script holds up this peer; each ends by itself at its limit of time."))
	}
	return badSubcommand(args, "LOAD, EXISTS, FLUSH and KILL")
}

// eval is EVAL, EVALSHA and their read-only forms.
func eval(c *conn, args []string) *call {
	name, words := args[0], slices.Clone(args[3:])
	keyCount, ok := parseInt(args[2])
	switch {
	case !ok:
		return answer(notInteger)
	case keyCount > int64(len(words)):
		return answer(resp.Errorf("ERR Number of keys can't be greater than number of args"))
	case keyCount < 0:
		return answer(resp.Errorf("ERR Number of keys can't be negative"))
	}
	job := script.Job{Keys: words[:keyCount], Args: words[keyCount:], Owner: c.grant}
	var err error
	if strings.HasPrefix(name, "evalsha") {
		job.Script = c.server.scripts.find(c.grant, args[1])
	} else {
		job.Script, err = c.server.scripts.load(c.grant, args[1])
	}
	readOnly := strings.HasSuffix(name, "_ro")
	switch {
	case err != nil:
		return answer(failed(err))
	case job.Script == nil:
		return answer(noScript)
	case readOnly && job.Script.MayWrite:
		return answer(resp.Errorf("ERR Can not execute a script with write flag using *_ro command."))
	}
	readOnly = readOnly || job.Script.ReadOnly
	return &call{
		reads:  slices.DeleteFunc(readsOf(kv.Get, job.Keys...), func(r read) bool { return !validKey(r.key) }),
		writes: !readOnly, scripted: true,
		run: func(v *view) resp.Reply { return c.runScript(v, job, readOnly) },
	}
}

func (c *conn) runScript(v *view, job script.Job, readOnly bool) resp.Reply {
	job.Call = func(args []string) (resp.Reply, error) {
		reply := c.interpretForScript(args, readOnly).apply(v)
		if v.copied > maxBriefCopied && !v.job.long {
			v.fail(script.ErrNotBrief)
		}
		return reply, v.job.err
	}
	if v.scriptsSince.IsZero() {
		v.scriptsSince = time.Now()
	}
	reply, err := resp.Reply{}, script.ErrNotBrief
	if v.job.long {
		reply, err = c.server.engine.Run(v.ctx, job)
	} else if time.Since(v.scriptsSince) < briefJob {
		reply, err = c.server.engine.RunBrief(job)
	}
	if err != nil {
		v.fail(err)
	}
	return reply
}

// interpretForScript runs on any goroutine, so its commands must leave the connection alone.
func (c *conn) interpretForScript(args []string, readOnly bool) *call {
	name := nameOf(args)
	cmd, known := commands[name]
	switch {
	case !known && refusals[name] != "":
		return answer(unknown(name, name))
	case !known:
		return answer(resp.Errorf("ERR Unknown Redis command called from script"))
	case !cmd.takes(args):
		return answer(resp.Errorf("ERR Wrong number of args calling Redis command from script"))
	case cmd.scope == solitary && cmd.access >= reads:
		return answer(notAtomic(name))
	case cmd.scope != anywhere:
		return answer(resp.Errorf("ERR This Redis command is not allowed from script"))
	case readOnly && (cmd.access == writes || strings.HasSuffix(name, "publish")):
		return answer(resp.Errorf("ERR Write commands are not allowed from read-only scripts."))
	case !cmd.keys.valid(args):
		return answer(badKey)
	}
	args[0] = name
	return cmd.plan(c, args)
}
