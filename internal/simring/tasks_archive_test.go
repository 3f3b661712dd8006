package simring_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/kv"
)

const fixedKeys = 12

func fixed(i int) kv.Op {
	return kv.Op{Kind: kv.Put, Key: fmt.Sprintf("fixed/%02d", i), Value: bytes.Repeat([]byte{byte(i)}, 5*i)}
}

// archive keeps some keys at fixed values, which imports write again and again. No
// list or export that succeeds may lack one.
// Its check imports other keys too, so it must come last.
func (t *tasks) archive() func() error {
	var first bytes.Buffer
	if err := t.run(func(task keys.Task) error {
		for i := range fixedKeys {
			if _, err := task.Do(fixed(i)); err != nil {
				return err
			}
		}
		_, err := task.ExportWith(&first, kv.ExportOptions{KeyByKey: true})
		return err
	}); err != nil {
		return func() error { return err }
	}
	latest := first.Bytes()
	t.every(time.Second, t.listFixed)
	t.every(4*time.Second, func(_ *simring.Peer, task keys.Task) {
		if _, err := task.Load(bytes.NewReader(first.Bytes()), kv.ImportOptions{Overwrite: true}); err == nil {
			t.done["import"]++
		}
	})
	t.exports(func(file []byte) { latest = file })
	return func() error { return t.run(func(task keys.Task) error { return t.restoreFixed(task, latest) }) }
}

func (t *tasks) listFixed(_ *simring.Peer, task keys.Task) {
	var found []kv.Entry
	for e, err := range task.List("fixed/") {
		if err != nil {
			return
		}
		found = append(found, e)
	}
	slices.SortFunc(found, func(a, b kv.Entry) int { return cmp.Compare(a.Key, b.Key) })
	for i := range fixedKeys {
		if len(found) != fixedKeys || found[i].Key != fixed(i).Key || found[i].Size != int64(len(fixed(i).Value)) {
			t.failf("a list found %v", found)
			return
		}
	}
	t.done["list"]++
}

// restoreFixed removes the fixed keys, and wants an export to bring them back.
func (t *tasks) restoreFixed(task keys.Task, file []byte) error {
	for i := range fixedKeys {
		remove := kv.Op{Kind: kv.Remove, Key: fixed(i).Key}
		_, err := task.Do(remove)
		// A peer with an old route may have sent it to a lost one, which never answers.
		if errors.Is(err, kv.ErrUnknown) && (t.Draws("lost peer") || t.Draws("eviction") || t.Draws("leave")) {
			_, err = task.Do(remove)
		}
		if err != nil {
			return err
		}
	}
	if _, err := task.Load(bytes.NewReader(file), kv.ImportOptions{}); err != nil {
		return err
	}
	for i := range fixedKeys {
		if r, err := task.Do(kv.Op{Key: fixed(i).Key}); err != nil || !bytes.Equal(r.Value, fixed(i).Value) {
			return fmt.Errorf("after an import, %s is %x: %w", fixed(i).Key, r.Value, err)
		}
	}
	return nil
}
