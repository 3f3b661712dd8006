package cachetest

import (
	"context"

	"github.com/kringle/kringle/ring"
)

type setting struct {
	peer *Peer
	name string
}

// OpenSetting follows a setting, which every member learns of at once.
func (p *Peer) OpenSetting(name string, apply func([]byte)) (ring.Setting, error) {
	p.ring.changing.Lock()
	defer p.ring.changing.Unlock()
	p.locked(func() { p.applies[name] = apply })
	apply(p.ring.settings[name])
	return setting{p, name}, nil
}

func (setting) Refresh(context.Context) error { return nil }

func (s setting) Change(_ context.Context, edit func([]byte) ([]byte, error)) error {
	r := s.peer.ring
	r.changing.Lock()
	defer r.changing.Unlock()
	value, err := edit(r.settings[s.name])
	if err != nil {
		return err
	}
	if r.settings == nil {
		r.settings = map[string][]byte{}
	}
	r.settings[s.name] = value
	for _, member := range s.peer.members() {
		var apply func([]byte)
		member.locked(func() { apply = member.applies[s.name] })
		if apply != nil {
			apply(value)
		}
	}
	return nil
}
