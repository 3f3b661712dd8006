// Package kringle is a Pastry ring that turns any set of machines into one
// replicated key-value store and one shared download cache.
//
// This package is empty. Embed a peer with package dht, talk to a running one
// with package client, or run the command in cmd/peer.
package kringle
