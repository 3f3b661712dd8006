package dashboard

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/testnet"
)

func TestWatchingARepair(t *testing.T) {
	local := testnet.ForTest(t, 5, dht.Config{})
	nodes := local.Nodes()
	var sources []Source
	for _, n := range nodes {
		sources = append(sources, Attach(n))
	}
	p := browse(t, Link(serve(t, sources[0]).URL, token))
	p.await(`text("#health") == "All replicas in place" && all("#ring .dot").length == 5 && all("#leaves .chip").length == 5`)
	p.await(`location.hash == "" && text("#writes").includes("none just now")`)

	// Another peer's writes show on this one's page.
	for attempt := 0; p.eval(`text("#writes").includes("p99")`) != "true"; attempt++ {
		if _, err := nodes[3].Put(t.Context(), "watched", []byte("value")); err != nil || attempt > 20_000 {
			t.Fatalf("after %d writes the page shows %q: %v", attempt, p.eval(`text("#writes")`), err)
		}
	}

	where, err := nodes[0].Locate(t.Context(), "watched")
	if err != nil {
		t.Fatal(err)
	}
	victim := 1 + slices.IndexFunc(nodes[1:], func(n *dht.Node) bool { return slices.Contains(where.Replicas, n.ID()) })
	id := nodes[victim].ID()
	p.enter("#key", "watched")
	p.await(`text("#route .guid") == %q && all('#replicas [data-peer="%s"]').length == 1`, where.GUID, id)
	p.do(chromedp.Click(`#replicas [data-peer="` + id.String() + `"]`))
	p.await(`text("#peer .guid") == %q && all("#slots .chip").length > 0`, id)

	local.Kill(victim)
	p.await(`all("#ring .dot.down")[0]?.dataset.id == %q && all('#events [data-kind="dead"] [data-peer="%[1]s"]').length == 1`, id)
	p.await(`all("#replicas .chip").length == 3 && all('#replicas [data-peer="%s"]').length == 0`, id)
	p.await(`text("#health") == "All replicas in place · 1 down"`)
	p.shoot("repaired")
}
