package machine

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// maxPreparedBytes bounds the log entries that one machine keeps for their intents.
const maxPreparedBytes = 8 << 20

// prepared is the intents with large values that one entry has made, as they lie in the log.
// A Resolve that takes its writes from here need not read them, nor write them a second time.
// It has the same result without.
type prepared struct {
	logged  store.Part
	intents map[name][]wire.TxnStep
}

func (p *prepared) add(n name, steps []wire.TxnStep) {
	delete(p.intents, n)
	if !slices.ContainsFunc(steps, func(s wire.TxnStep) bool { return len(s.Value) > store.SmallSize }) {
		return
	}
	if p.intents == nil {
		p.intents = map[name][]wire.TxnStep{}
	}
	p.intents[n] = steps
}

// preparedFor returns the entry that has made a key's intent, if that is kept.
func (m *Machine) preparedFor(n name) *prepared {
	for i := range m.prepared {
		if _, found := m.prepared[i].intents[n]; found {
			return &m.prepared[i]
		}
	}
	return nil
}

// keepPrepared follows an entry, of which next is the intents.
func (m *Machine) keepPrepared(changes []change, next prepared) {
	if len(m.prepared) == 0 && next.intents == nil {
		return
	}
	for i := range changes {
		c := &changes[i]
		if c.table != wire.Intents {
			continue
		}
		n := name{table: wire.Users, position: c.position, key: c.key}
		if p := m.preparedFor(n); p != nil {
			delete(p.intents, n)
		}
	}
	m.prepared = slices.DeleteFunc(append(m.prepared, next), func(p prepared) bool { return len(p.intents) == 0 })
	bytes := 0
	for i, p := range slices.Backward(m.prepared) {
		bytes += len(p.logged.Data)
		if bytes > maxPreparedBytes || len(p.logged.Data) == 0 {
			m.prepared = slices.Delete(m.prepared, 0, i+1)
			return
		}
	}
}
