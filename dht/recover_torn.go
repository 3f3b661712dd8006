package dht

import (
	"context"
	"encoding/hex"
	"time"
	"unicode/utf8"

	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/ring"
)

// traceFor bounds the search for transactions, so that it never holds up a recovery for long.
const traceFor = 10 * time.Second

func lostArc(o arc.Outage) keys.LostArc {
	return keys.LostArc{Arc: o.Arc, Holder: o.Holder, Generation: o.Revival.Above}
}

func lostArcs(outages []arc.Outage) (lost []keys.LostArc) {
	for _, o := range outages {
		lost = append(lost, lostArc(o))
	}
	return lost
}

func (n *Node) traces(ctx context.Context, outages []arc.Outage) []keys.Trace {
	ctx, cancel := context.WithTimeout(ctx, traceFor)
	defer cancel()
	return n.keyService.Traces(ctx, lostArcs(outages))
}

// reportOutages adds to each the transactions that its recovery may tear.
func reportOutages(outages []arc.Outage, traces []keys.Trace) []Outage {
	torn := map[string][]ring.Torn{}
	for _, txn := range keys.Torn(traces, lostArcs(outages)) {
		torn[txn.Arc.String()] = append(torn[txn.Arc.String()], reportTorn(txn))
	}
	reports := []Outage{}
	for _, o := range outages {
		report := outageOf(o)
		report.Torn = torn[report.Arc]
		reports = append(reports, report)
	}
	return reports
}

func reportTorn(txn keys.TornTxn) ring.Torn {
	report := ring.Torn{ID: hex.EncodeToString([]byte(txn.ID.Key())), Keys: []string{}}
	for _, key := range txn.Keys {
		if utf8.ValidString(key) {
			report.Keys = append(report.Keys, key)
		} else {
			report.KeysBase64 = append(report.KeysBase64, []byte(key))
		}
	}
	return report
}
