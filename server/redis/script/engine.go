package script

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/server/redis/resp"
)

const (
	// MaxTime and MaxMemory are the limits of one run. Memory that it has dropped counts too.
	MaxTime   = 5 * time.Second
	MaxMemory = 64 << 20

	// A brief run stays within these, so that others can wait for it.
	briefSteps  = 200_000
	briefTime   = 50 * time.Millisecond
	briefMemory = 1 << 20

	// These bound the runs under way: brief ones, others, and those of the others that
	// have taken more than modestMemory.
	maxBrief     = 64
	maxLong      = 8
	maxLarge     = 1
	modestMemory = 4 << 20

	// Of the long runs, one owner has so many and one of its scripts so many. An endless
	// script that many clients call then leaves places for the others.
	maxLongOfOwner  = 6
	maxLongOfScript = 3
)

var (
	// ErrNotBrief says that a script needs Run.
	ErrNotBrief = errors.New("the script is not brief")
	// ErrLimit says that a script was ended at a limit.
	ErrLimit = errors.New("the script was ended, and has changed nothing")

	errTime   = fmt.Errorf("%w: it ran for too long; split its work", ErrLimit)
	errMemory = fmt.Errorf("%w: it took over %d MiB of memory; split its work", ErrLimit, MaxMemory>>20)
)

// Job is one call of a script.
type Job struct {
	Script     *Script
	Keys, Args []string
	// Owner is any comparable value that stands for an application.
	Owner any
	// Call runs a Redis command. An error ends the script, which cannot catch it.
	Call func(args []string) (resp.Reply, error)
}

// Engine runs scripts, and shares time and memory among them.
type Engine struct {
	maxTime            time.Duration
	brief, long, large *semaphore.Weighted
	owners, scripts    *quota
	// running counts the long runs, which together get so many cores.
	running atomic.Int32
	cores   float64
	idle    sync.Pool
}

// NewEngine returns an Engine that ends a script after maxTime.
func NewEngine(maxTime time.Duration) *Engine {
	return &Engine{
		maxTime: maxTime, cores: float64(runtime.GOMAXPROCS(0)) / 2,
		brief: semaphore.NewWeighted(maxBrief), long: semaphore.NewWeighted(maxLong), large: semaphore.NewWeighted(maxLarge),
		owners: newQuota(maxLongOfOwner), scripts: newQuota(maxLongOfScript),
		idle: sync.Pool{New: func() any { return newMachine() }},
	}
}

// Run returns what the script answers, which may be an error that it has raised. After an
// error of its own, whatever the script has done must be undone.
func (e *Engine) Run(ctx context.Context, job Job) (resp.Reply, error) {
	releaseScript, err := e.scripts.acquire(ctx, [2]any{job.Owner, job.Script.SHA})
	defer releaseScript()
	if err != nil {
		return resp.Reply{}, err
	}
	releaseOwner, err := e.owners.acquire(ctx, job.Owner)
	defer releaseOwner()
	if err != nil {
		return resp.Reply{}, err
	}
	if err := e.long.Acquire(ctx, 1); err != nil {
		return resp.Reply{}, err
	}
	defer e.long.Release(1)
	e.running.Add(1)
	defer e.running.Add(-1)
	return e.run(ctx, job, false)
}

// RunBrief is Run for a caller that others wait for. It gives up with ErrNotBrief after a
// few milliseconds, and never waits for another script.
func (e *Engine) RunBrief(job Job) (resp.Reply, error) {
	if !e.brief.TryAcquire(1) {
		return resp.Reply{}, ErrNotBrief
	}
	defer e.brief.Release(1)
	return e.run(context.Background(), job, true)
}

func (e *Engine) run(ctx context.Context, job Job, brief bool) (resp.Reply, error) {
	m, now := e.idle.Get().(*machine), time.Now()
	m.meter = meter{engine: e, ctx: ctx, brief: brief, started: now, rested: now}
	reply, err := m.run(job)
	if m.large {
		e.large.Release(1)
	}
	// A script that was ended has left the machine in any state.
	if err == nil && !m.large {
		e.idle.Put(m)
	}
	return reply, err
}
