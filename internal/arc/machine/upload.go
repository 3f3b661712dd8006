package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// A value over kv.MaxInline is chunks all over the ring, and a manifest under its key.
// The chunks stay for as long as their upload has a record. That record lies in the
// manifest's arc, so one log orders the upload's commit against its expiry.

// commitUpload makes a manifest's upload last, and reports whether it was still open.
func (u *update) commitUpload(manifest []byte) (bool, error) {
	return u.moveUpload(manifest, wire.UploadOpen, wire.UploadCommitted, 0)
}

// supersedeUpload gives the readers of a manifest that goes some time to finish.
func (u *update) supersedeUpload(old *record) error {
	if !old.manifest {
		return nil
	}
	_, err := u.moveUpload(old.value, wire.UploadCommitted, wire.UploadSuperseded, expiresAfter(u.now, wire.ReaderGrace))
	return err
}

func (u *update) moveUpload(manifest []byte, from, to wire.UploadState, expires wire.Millis) (moved bool, err error) {
	id := string(manifest[:min(len(manifest), wire.UploadIDSize)])
	n := name{table: wire.Uploads, position: wire.Position(wire.Uploads, id), key: id}
	if !u.machine.arc.Contains(n.position) {
		return false, nil
	}
	old, err := u.get(n, store.Whole)
	if err != nil || len(old.value) == 0 || old.value[0] != from {
		return false, err
	}
	u.set(n, &old, record{value: append([]byte{to}, old.value[1:]...), expires: expires})
	return true, nil
}
