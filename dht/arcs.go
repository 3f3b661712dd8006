package dht

import "github.com/kringle/kringle/internal/arc"

func (s *starter) arcConfig(n *Node) arc.Config {
	return arc.Config{
		Replicas: s.identity.Replicas, ReplaceAfter: s.settings.ReplaceAfter,
		Logger: n.log, OnEvent: n.onArc,
	}
}
