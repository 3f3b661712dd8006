package dht

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const (
	// clockTolerance is well above what NTP leaves, and below what users of a TTL notice.
	clockTolerance = 2 * time.Second
	lowRoom        = 1 << 30
	// lowFileLimit leaves room for about 10 GB of small values and a thousand clients.
	lowFileLimit = 8192
	// maxAbsent keeps the report short in a ring that has seen many members.
	maxAbsent = 16
)

// examination is the answers to one round of questions.
type examination struct {
	// Each member read its clock within took of asked.
	asked    time.Time
	took     time.Duration
	peers    []ring.Health
	absent   []Absent
	findings []ring.Finding
}

func (e *examination) checkup() ring.Checkup {
	e.findings = []ring.Finding{}
	e.checkReach()
	e.checkClocks()
	e.checkMachines()
	e.checkVersions()
	return ring.Checkup{Peers: append([]ring.Health{}, e.peers...), Findings: e.findings}
}

func (e *examination) find(check string, peer guid.ID, format string, args ...any) {
	e.findings = append(e.findings, ring.Finding{Check: check, Peer: peer, Text: fmt.Sprintf(format, args...)})
}

func (e *examination) checkReach() {
	const check = "reachability"
	var reaches []ring.Reach
	for _, h := range e.peers {
		reaches = append(reaches, h.Reach)
		if h.Reach.Problem != "" {
			e.find(check, h.ID, "%s", h.Reach.Problem)
		}
	}
	if warning := ring.RelayWarning(reaches); warning != "" {
		e.find(check, guid.ID{}, "%s", warning)
	}
	// A member of another version does answer, and has a finding of its own.
	e.absent = slices.DeleteFunc(e.absent, func(a Absent) bool {
		return slices.ContainsFunc(e.peers, func(h ring.Health) bool { return h.Incompatible[a.ID] != "" })
	})
	for _, a := range e.absent[:min(len(e.absent), maxAbsent)] {
		e.find(check, a.ID, "it does not answer at %s; start it, or run `peer meet HOST:PORT` if it has another address now, or `peer evict %s` if it is gone for good",
			strings.Join(a.Addresses, " "), a.ID)
	}
	if more := len(e.absent) - maxAbsent; more > 0 {
		e.find(check, guid.ID{}, "%d more members do not answer; see to those above, and run this again", more)
	}
}

func (e *examination) checkClocks() {
	if len(e.peers) == 0 {
		return
	}
	// The asking peer's clock may be the wrong one, so it only breaks a tie.
	byClock := slices.SortedFunc(slices.Values(e.peers), func(a, b ring.Health) int { return a.Clock.Compare(b.Clock) })
	median, other := byClock[len(byClock)/2].Clock, byClock[(len(byClock)-1)/2].Clock
	if other.Sub(e.asked).Abs() < median.Sub(e.asked).Abs() {
		median = other
	}
	for i := range e.peers {
		h := &e.peers[i]
		apart := h.Clock.Sub(median)
		least := max(0, apart.Abs()-e.took)
		h.ClockAhead = time.Duration(cmp.Compare(apart, 0)) * least
		if least > clockTolerance {
			e.find("clock", h.ID, "its clock says %s UTC while the ring's says %s, so keys and tickets may expire at the wrong time; turn on time sync there, as with `timedatectl set-ntp true`",
				h.Clock.UTC().Format(time.DateTime), median.UTC().Format(time.DateTime))
		}
	}
}

func (e *examination) checkMachines() {
	const raise = "raise it with `ulimit -n 65536`, or LimitNOFILE under systemd, and start the peer again"
	for _, h := range e.peers {
		switch {
		case h.FilesShort:
			e.find("files", h.ID, "it is near its limit of %d open files, and takes no more data; %s", h.FileLimit, raise)
		case h.FileLimit < lowFileLimit:
			e.find("files", h.ID, "it may open only %d files, which limits its clients and its data; %s", h.FileLimit, raise)
		}
		switch {
		case h.Room == 0 && !h.FilesShort:
			e.find("disk", h.ID, "its disk is full, so it takes no more data; free some room or inodes there, remove keys, or add a member")
		case h.Room > 0 && h.Room < lowRoom:
			e.find("disk", h.ID, "its disk has room for only %s more; free some, or add a member", humanize.IBytes(uint64(h.Room)))
		}
	}
}

func (e *examination) checkVersions() {
	releases := map[string]bool{}
	for _, h := range e.peers {
		releases[h.Release] = true
		for _, refused := range slices.Sorted(maps.Values(h.Incompatible)) {
			e.find("version", h.ID, "it cannot link to %s", refused)
		}
	}
	if len(releases) > 1 {
		e.find("version", guid.ID{}, "the members run different releases (%s), and new features wait for the oldest; upgrade them one at a time",
			strings.Join(slices.Sorted(maps.Keys(releases)), ", "))
	}
}
