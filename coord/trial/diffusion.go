package trial

import (
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/termination"
	"github.com/kringle/kringle/guid"
)

// The computation whose end is detected: a job of size Value takes a while, and
// then hands what is left of it to one or two neighbours.
const (
	jobKind = "work"
	jobDone = "worked"
)

func jobs(n int) int {
	if n == 1 {
		return 1
	}
	return 3 * n
}

func diffusion() Algorithm {
	return Algorithm{
		Name: "termination", Summary: "Dijkstra-Scholten: learn when a diffusing computation has ended", Cost: "one ack per message",
		starts: oneStarts, judge: judgeDiffusion,
		process: func(p *Plan, at coord.Place) coord.Process {
			first := coord.Message{Kind: jobKind, Value: int64(jobs(p.n()))}
			return &termination.DijkstraScholten{Place: at, First: first, Work: worker{at}.work}
		},
	}
}

type worker struct{ coord.Place }

func (w worker) work(job coord.Message, send func(guid.ID, coord.Message), done func()) {
	r, peers := w.Rand(), w.Neighbours()
	w.After(time.Duration(r.Int64N(int64(w.Delay/2))), func() {
		share := r.Int64N(max(job.Value, 1))
		for _, size := range []int64{share, job.Value - 1 - share} {
			if size > 0 {
				send(peers[r.IntN(len(peers))], coord.Message{Kind: jobKind, Value: size})
			}
		}
		w.Report(coord.Outcome{Kind: jobDone})
		done()
	})
}

func judgeDiffusion(v *verdict) {
	ends, worked := v.outcomes(termination.Terminated), v.outcomes(jobDone)
	if v.check("the initiator announces the end, once", len(ends) == 1, "it did so %d times", len(ends)) {
		left := jobs(v.Nodes)
		for _, e := range worked {
			if e.At <= ends[0].At {
				left--
			}
		}
		if v.check("never early", left == 0, "%d jobs were still to be done", left) {
			v.note("%s learned of the end %.1fδ after the last of %d jobs", coord.Name(ends[0].by),
				v.inDelays(ends[0].At-worked[len(worked)-1].At), len(worked))
		}
	}
	v.exactly("ack messages", v.Messages[termination.Ack], v.Messages[jobKind], "one per work message")
}
