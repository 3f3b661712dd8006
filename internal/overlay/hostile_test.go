package overlay_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
)

// scramble fills v with values that lie on edges, and GUIDs that mean something.
func (r *ring) scramble(v reflect.Value) {
	edge := []int64{0, 1, 2, 5, 31, 32, 33, 64, 255, -1, 1 << 62, -1 << 63, int64(r.Now())}[r.Rand().IntN(13)]
	switch {
	case v.Type() == reflect.TypeFor[guid.ID]():
		v.Set(reflect.ValueOf([]guid.ID{{}, guid.Random(r.Rand()), r.pick(r.peers).id}[r.Rand().IntN(3)]))
	case v.CanInt():
		v.SetInt(edge)
	case v.CanUint():
		v.SetUint(uint64(edge))
	case v.Kind() == reflect.Bool:
		v.SetBool(edge%2 == 0)
	case v.Kind() == reflect.Interface && edge%2 == 0:
		v.Set(reflect.ValueOf(&wire.Parcel{}))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			r.scramble(field)
		}
	case v.Kind() == reflect.Slice:
		n := r.Rand().IntN(12)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			r.scramble(v.Index(i))
		}
	}
}

func TestRingSurvivesNonsense(t *testing.T) {
	seeds(t, 6, overlay.Config{LeafSet: 4}, func(r *ring) {
		r.grow(8)
		r.addGuest()
		r.fate = nil
		r.add() // idle
		r.add().Join(nil)
		var kinds []reflect.Type
		for _, m := range wire.Blanks() {
			if r.peers[9].Handle(guid.ID{}, m) {
				kinds = append(kinds, reflect.TypeOf(m).Elem())
			}
		}
		for range 2000 {
			m := reflect.New(kinds[r.Rand().IntN(len(kinds))])
			r.scramble(m.Elem())
			r.pick(r.peers).Receive(r.pick(r.peers[:8]).id, m.Interface())
			r.Run(time.Millisecond)
		}
		r.peers[9].node.Crash()
		r.peers[10].node.Crash()
		r.Run(30 * time.Second)
		r.converge(30 * time.Second)
		r.misrouted = 0
		r.checkRouting()
	})
}
