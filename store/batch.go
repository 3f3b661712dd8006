package store

import (
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/btree"
)

// Part is a run of bytes for the log.
type Part struct {
	Data []byte
	// Place, if set, learns where the bytes are once they are synced. A value
	// among them then need not be written a second time.
	Place *Place
}

// Place is where the log last synced a Part. The zero value is nowhere.
type Place struct{ at atomic.Pointer[address] }

// offsetOf reports where in the part's own memory a slice lies, if it does.
func (p Part) offsetOf(inner []byte) (int, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(inner))) - uintptr(unsafe.Pointer(unsafe.SliceData(p.Data)))
	return int(offset), offset < uintptr(len(p.Data)) && int(offset)+len(inner) <= len(p.Data)
}

// Batch is a set of changes to the state. A nil value deletes its key.
type Batch struct {
	btree.Map[string, []byte]
	logged map[string]logged
}

// logged says that all of a value but its head is in the log already.
type logged struct {
	place  *Place
	offset int
}
