package trial

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
)

const (
	pollEvery = 25 * time.Millisecond
	// patience is how long a peer may be silent before it counts as crashed.
	patience = 3 * time.Second
)

type conductor struct {
	peer              run.Peer
	plan              *Plan
	name              string
	present           []guid.ID
	crashed, vanished []guid.ID
}

// Run conducts a run across the ring, and judges it. It ends within the Spec's
// Timeout and a few seconds. A wrong Spec gives an error that wraps kv.ErrInvalid.
func (h *host) Run(ctx context.Context, spec Spec) (*Report, error) {
	peers, err := h.peer.Members(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := h.plan(spec, peers)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	c := &conductor{peer: h.peer, plan: plan, name: rand.Text(), present: plan.Graph.Members}
	defer c.dismiss(ctx)
	// The members are sent as chosen, so that a ring of any size fits the request.
	answers := c.ask(ctx, request{Op: prepare, Spec: spec, Peers: plan.Graph.Members})
	for _, id := range plan.Graph.Members {
		if why := answers[id].Refusal; why != "" {
			return nil, fmt.Errorf("%w: peer %s cannot take part: %s", kv.ErrUnavailable, id.Short(), why)
		}
	}
	cut := c.conduct(ctx)
	answers = c.ask(ctx, request{Op: collect})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var records []Record
	for _, id := range plan.Graph.Members {
		record := answers[id].Record
		if record.ID = id; slices.Contains(c.vanished, id) {
			record.Crashed, record.Vanished = true, true
		}
		records = append(records, record)
	}
	return Judge(plan, records, cut), nil
}

// conduct polls until the run ends, or says why it was cut short.
func (c *conductor) conduct(ctx context.Context) (cut string) {
	type progress struct{ steps, crashes, vanished int }
	var before *progress // what the last poll found, if it found all idle
	doomed, deadline := c.plan.Doomed(), time.Now().Add(c.plan.Timeout)
	for time.Now().Before(deadline) {
		answers := c.ask(ctx, request{Op: poll, Crashed: c.crashed, Vanished: c.vanished})
		idle, steps := true, 0
		for _, id := range c.present {
			s := answers[id].Status
			if idle, steps = idle && s.Idle, steps+s.Steps; s.Crashed {
				c.crash(id)
			}
		}
		now := progress{steps, len(c.crashed), len(c.vanished)}
		switch {
		case !idle:
			before = nil
		case before == nil || *before != now:
			before = &now
		case len(doomed) == 0:
			return ""
		default:
			c.crash(doomed[0])
			doomed = doomed[1:]
		}
		if !pause(ctx) {
			break
		}
	}
	return fmt.Sprintf("it was still going after %v: give a longer timeout, or a shorter delay", c.plan.Timeout)
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(pollEvery):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *conductor) crash(id guid.ID) {
	if !slices.Contains(c.crashed, id) {
		c.crashed = append(c.crashed, id)
	}
}

// ask puts a request to all peers that are present. Those that are silent or
// refuse have vanished from then on.
func (c *conductor) ask(ctx context.Context, req request) map[guid.ID]answer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req.Run = c.name
	asked, data := c.present, encode(req)
	replies := make([]*answer, len(asked))
	var all sync.WaitGroup
	for i, id := range asked {
		all.Go(func() { replies[i] = c.call(ctx, id, data) })
	}
	all.Wait()
	answers := map[guid.ID]answer{}
	c.present = nil
	for i, id := range asked {
		if replies[i] != nil {
			answers[id] = *replies[i]
		}
		if replies[i] != nil && replies[i].Refusal == "" {
			c.present = append(c.present, id)
		} else {
			c.vanished = append(c.vanished, id)
			c.crash(id)
		}
	}
	return answers
}

// call outlasts a broken link, since every request may be repeated.
func (c *conductor) call(ctx context.Context, id guid.ID, request []byte) *answer {
	for {
		var a answer
		if data, err := c.peer.Call(ctx, id, request); err == nil && json.Unmarshal(data, &a) == nil {
			return &a
		}
		if !pause(ctx) {
			return nil
		}
	}
}

// dismiss frees the peers at once. Any that it misses wait for their lease to end.
func (c *conductor) dismiss(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
	defer cancel()
	var all sync.WaitGroup
	for _, id := range c.plan.Graph.Members {
		all.Go(func() { _, _ = c.peer.Call(ctx, id, encode(request{Op: drop, Run: c.name})) })
	}
	all.Wait()
}
