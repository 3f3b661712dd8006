package redis

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis/resp"
)

const censusTopic = "redis/subscriptions"

var errCensus = fmt.Errorf("%w: some members did not answer, so the count would be too low; see `peer status --ring`", kv.ErrUnavailable)

// census asks peers for their Redis clients' subscriptions. Names are the ring's, and are
// bytes because JSON's strings are UTF-8.
type census struct {
	// Way is the first word of their confirmations.
	Way string
	// Prefix is a token's, and starts each name. If there are Names, only those are counted.
	Prefix []byte
	Names  [][]byte
}

type censusEntry struct {
	Name      []byte
	Listeners int64
}

func (h *hub) answerCensus(_ context.Context, request []byte) []byte {
	var q census
	if json.Unmarshal(request, &q) != nil {
		return nil
	}
	wanted, counts := map[string]bool{}, map[string]int64{}
	for _, name := range q.Names {
		wanted[string(name)] = true
	}
	h.mu.RLock()
	for _, f := range slices.Concat(slices.Collect(maps.Values(h.channels)), slices.Collect(maps.Values(h.prefixes))) {
		for l := range f.listeners {
			name := l.conn.token.Prefix + l.name
			if l.way.subscribe == q.Way && strings.HasPrefix(name, string(q.Prefix)) && (len(wanted) == 0 || wanted[name]) {
				counts[name]++
			}
		}
	}
	h.mu.RUnlock()
	var entries []censusEntry
	for name, n := range counts {
		entries = append(entries, censusEntry{[]byte(name), n})
	}
	answer, _ := json.Marshal(entries) // It holds nothing that JSON lacks.
	return answer
}

// takeCensus counts the subscribers of each name at all members, and at this peer.
func (c *conn) takeCensus(ctx context.Context, w way, names []string) (map[string]int64, error) {
	peer, q := c.server.cfg.Store, census{Way: w.subscribe, Prefix: []byte(c.token.Prefix)}
	for _, name := range names {
		q.Names = append(q.Names, []byte(c.token.Prefix+name))
	}
	request, _ := json.Marshal(q) // It holds nothing that JSON lacks.
	replies, unreached, err := peer.Ask(ctx, censusTopic, request)
	if err != nil {
		return nil, err
	}
	if len(unreached) > 0 {
		return nil, errCensus
	}
	if !slices.ContainsFunc(replies, func(r ring.Reply) bool { return r.Peer == peer.ID() }) {
		replies = append(replies, ring.Reply{Data: c.server.hub.answerCensus(ctx, request)})
	}
	counts := map[string]int64{}
	for _, r := range replies {
		var entries []censusEntry
		if json.Unmarshal(r.Data, &entries) != nil {
			return nil, errCensus
		}
		for _, e := range entries {
			counts[strings.TrimPrefix(string(e.Name), c.token.Prefix)] += e.Listeners
		}
	}
	return counts, nil
}

// describeChannels is PUBSUB.
func describeChannels(c *conn, args []string) *call {
	sub, sharded := strings.CutPrefix(strings.ToLower(args[1]), "shard")
	w, words := byChannel, slices.Clone(args[2:])
	if sharded {
		w = byShard
	}
	report := func(w way, names []string, format func(counts map[string]int64) resp.Reply) *call {
		return alone(func(ctx context.Context) resp.Reply {
			counts, err := c.takeCensus(ctx, w, names)
			if err != nil {
				return failed(err)
			}
			return format(counts)
		})
	}
	switch {
	case sub == "numpat" && !sharded && len(words) == 0:
		return report(byPattern, nil, func(counts map[string]int64) resp.Reply { return resp.Integer(int64(len(counts))) })
	case sub == "numsub":
		return report(w, words, func(counts map[string]int64) resp.Reply {
			var items []resp.Reply
			for _, name := range words {
				items = append(items, resp.Text(name), resp.Integer(counts[name]))
			}
			return resp.Array(items...)
		})
	case sub != "channels" || len(words) > 1:
		return badSubcommand(args, "CHANNELS, NUMSUB, NUMPAT, SHARDCHANNELS and SHARDNUMSUB")
	}
	pattern := append(words, "*")[0]
	if refusal := checkPattern(pattern); refusal != nil {
		return refusal
	}
	return report(w, nil, func(counts map[string]int64) resp.Reply {
		var items []resp.Reply
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if match(pattern, name) {
				items = append(items, resp.Text(name))
			}
		}
		return resp.Array(items...)
	})
}
