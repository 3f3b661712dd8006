package rpc

import (
	"time"

	"github.com/kringle/kringle/kv"
)

// The routes that list locks and leases. A slash and a name after them lead to one.
const (
	LocksPath  = "/v1/locks"
	LeasesPath = "/v1/leases"
)

// LeaseSteps names the steps in holding a lock, in the order of their numbers.
var LeaseSteps = []string{"take", "renew", "release", "queue", "note"}

// Lease asks for a step in holding a lock.
type Lease struct {
	Step   string   `json:"step"`
	Holder string   `json:"holder"`
	TTL    Duration `json:"ttl,omitempty"`
	Note   string   `json:"note,omitempty"`
	Wait   Duration `json:"wait,omitempty"`
}

// Fence answers a Lease.
type Fence struct {
	Token kv.Version `json:"token,string"`
}

// Named is the name of a lock or a lease in JSON.
type Named struct {
	Name       string `json:"name,omitempty"`
	NameBase64 []byte `json:"name_base64,omitempty"`
}

func named(name string) (n Named) {
	n.Name, n.NameBase64 = textOrBytes(name)
	return n
}

func (n Named) name() string { return n.Name + string(n.NameBase64) }

// Contender is a kv.Contender in JSON.
type Contender struct {
	Holder       string   `json:"holder,omitempty"`
	HolderBase64 []byte   `json:"holder_base64,omitempty"`
	Note         string   `json:"note,omitempty"`
	NoteBase64   []byte   `json:"note_base64,omitempty"`
	TTL          Duration `json:"ttl,omitempty"`
}

func contenderOf(c kv.Contender) Contender {
	j := Contender{TTL: Duration(max(c.TTL, 0))}
	j.Holder, j.HolderBase64 = textOrBytes(c.Holder)
	j.Note, j.NoteBase64 = textOrBytes(c.Note)
	return j
}

func (c Contender) contender() kv.Contender {
	return kv.Contender{Holder: c.Holder + string(c.HolderBase64), Note: c.Note + string(c.NoteBase64), TTL: time.Duration(c.TTL)}
}

// LockState is a kv.LockState in JSON.
type LockState struct {
	Named
	Held bool `json:"held"`
	Contender
	Token   kv.Version  `json:"token,string,omitempty"`
	Waiters []Contender `json:"waiters"`
}

// LockStateOf returns a lock's JSON form.
func LockStateOf(s kv.LockState) LockState {
	j := LockState{Named: named(s.Name), Held: s.Holder != "", Contender: contenderOf(s.Contender), Token: s.Token, Waiters: []Contender{}}
	for _, waiter := range s.Waiters {
		j.Waiters = append(j.Waiters, contenderOf(waiter))
	}
	return j
}

// State is the inverse of LockStateOf.
func (j LockState) State() kv.LockState {
	s := kv.LockState{Name: j.name(), Contender: j.contender(), Token: j.Token}
	for _, waiter := range j.Waiters {
		s.Waiters = append(s.Waiters, waiter.contender())
	}
	return s
}

// LeaseState is a kv.LeaseState in JSON.
type LeaseState struct {
	Named
	Length Duration `json:"length,omitempty"`
	TTL    Duration `json:"ttl,omitempty"`
}

// LeaseStateOf returns a lease's JSON form.
func LeaseStateOf(s kv.LeaseState) LeaseState {
	return LeaseState{named(s.Name), Duration(s.Length), Duration(max(s.TTL, 0))}
}

// State is the inverse of LeaseStateOf.
func (j LeaseState) State() kv.LeaseState {
	return kv.LeaseState{Name: j.name(), Length: time.Duration(j.Length), TTL: time.Duration(j.TTL)}
}
