package dht

import (
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
)

func (s *starter) arcConfig(n *Node) arc.Config {
	return arc.Config{
		Replicas: s.identity.Replicas, ReplaceAfter: s.settings.ReplaceAfter, Zone: cleanZone(s.cfg.Zone),
		Level: wire.Level(s.cfg.FeatureLevel), Logger: n.log, OnEvent: n.onArc,
	}
}
