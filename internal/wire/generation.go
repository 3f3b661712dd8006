package wire

import "github.com/kringle/kringle/kv"

// GenerationShift places an arc's generation in its versions, above their counter.
const GenerationShift = 44

// GenerationOf returns the generation of the arc that gave out a version. It is 0
// until the arc is recovered, and grows with each recovery.
func GenerationOf(v kv.Version) uint32 { return uint32(v >> GenerationShift) }
