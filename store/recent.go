package store

const (
	// recentBytes bounds each of the two generations of recent values.
	recentBytes = 2 << 20
	recentValue = 4 << 10
)

// recent keeps small values that were read lately, since a read of Badger costs
// more than all the rest of a get. It is on the path of every put too, so it is
// two plain maps: when the newer is full, the older is dropped.
type recent struct {
	newer, older map[string][]byte
	bytes        int
}

func (r *recent) get(key string) ([]byte, bool) {
	data, ok := r.newer[key]
	if !ok {
		if data, ok = r.older[key]; ok {
			r.add(key, data)
		}
	}
	return data, ok
}

func (r *recent) add(key string, data []byte) {
	if r.bytes += len(key) + len(data) + keyCost; r.newer == nil || r.bytes > recentBytes {
		r.newer, r.older, r.bytes = map[string][]byte{}, r.newer, 0
	}
	r.newer[key] = data
}

func (r *recent) forget(key string) {
	delete(r.newer, key)
	delete(r.older, key)
}
