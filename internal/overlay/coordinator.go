package overlay

import (
	"math"
	"slices"

	"github.com/kringle/kringle/guid"
)

// CoordinatorKey is the highest possible GUID. Its root is zero's predecessor,
// or else zero's successor and so the predecessor's neighbour.
var CoordinatorKey = guid.ID{Hi: math.MaxUint64, Lo: math.MaxUint64}

// Coordinator returns the highest live peer, given the root of CoordinatorKey
// and that root's leaf set.
func Coordinator(root guid.ID, leafSet []guid.ID) guid.ID {
	return slices.MaxFunc(append(slices.Clip(leafSet), root), guid.ID.Compare)
}
