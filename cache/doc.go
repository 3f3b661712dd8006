// Package cache is a web cache that the peers of a ring share, after
// Squirrel's home-store scheme. A URL's home is the root of its GUID. A peer
// serves from its own memory and disk, else asks the home, which fetches from
// the origin once for everyone.
//
// A request goes from proxy.go or mirror.go through serve.go to lookup.go.
// A miss waits in flight.go while ask.go asks the home, where home.go runs the
// same lookup and fetch.go asks the origin. If that fails, standin.go finds the
// last good answer. respond.go writes the answer, and links.go rewrites it.
//
// sites.go holds the ring's mirrors, and guests.go tells guests of them and of
// purges. copies.go moves files between members, for pins and before a leave.
package cache
