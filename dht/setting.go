package dht

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	// settingInterval is how long a member that missed a change may lag. Each
	// read wakes an arc, so it is rare.
	settingInterval = time.Minute
	settingRetry    = 2 * time.Second
)

// setting is a record in wire.System, and this member's copy of it.
type setting struct {
	n     *Node
	name  string
	apply func(value []byte)
	// turn keeps a slow read from replacing the result of a later one.
	turn  *semaphore.Weighted
	value savedSetting
}

type savedSetting []byte

func (s *savedSetting) Code(c *codec.Codec) { c.Bytes((*[]byte)(s)) }

// OpenSetting follows a setting of the ring, whose name is a plain word. apply
// gets the value on this member's disk before OpenSetting returns, and then each
// new one, never two at once. A setting that was never changed is empty.
func (n *Node) OpenSetting(name string, apply func(value []byte)) (ring.Setting, error) {
	if n.Role() != Member {
		return nil, n.notAllowed()
	}
	s := &setting{n: n, name: name, apply: apply, turn: semaphore.NewWeighted(1)}
	if _, err := statefile.Read(s.path(), &s.value); err != nil {
		n.log.Warn("cannot read this peer's copy of a setting; it will ask the ring", "err", err)
		s.value = nil
	}
	apply(s.value)
	n.HandleAsk(s.key(), Member, func(ctx context.Context, _ []byte) []byte {
		_ = s.Refresh(ctx) // follow tries again
		return nil
	})
	n.HandleAsk(s.digestTopic(), Member, s.digest)
	n.background(s.follow)
	return s, nil
}

func (s *setting) key() string  { return "setting/" + s.name }
func (s *setting) path() string { return filepath.Join(s.n.Dir(), s.name+".setting") }

func (s *setting) follow(ctx context.Context) {
	if s.n.WaitReady(ctx) != nil {
		return
	}
	for read := s.Refresh; ; read = s.poll {
		pause := settingInterval
		if read(ctx) != nil {
			pause = settingRetry
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// Refresh takes whatever the ring has, since versions go back after a recovery.
func (s *setting) Refresh(ctx context.Context) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	record, err := s.read(ctx)
	if err != nil || bytes.Equal(record.Value, s.value) {
		return err
	}
	s.value = record.Value
	s.apply(s.value)
	if err := statefile.Write(s.path(), &s.value); err != nil {
		s.n.log.Warn("cannot save a setting; after a restart this peer will ask the ring for it", "err", err)
	}
	return nil
}

func (s *setting) Change(ctx context.Context, edit func(old []byte) ([]byte, error)) error {
	err := s.swap(ctx, edit)
	for errors.Is(err, errOvertaken) {
		err = s.swap(ctx, edit)
	}
	if err != nil {
		return err
	}
	// The change stands either way. A member that is missed reads it later.
	_, _, _ = s.n.Ask(ctx, s.key(), nil)
	return nil
}

var errOvertaken = errors.New("another change came first")

func (s *setting) swap(ctx context.Context, edit func(old []byte) ([]byte, error)) error {
	old, err := s.read(ctx)
	if err != nil {
		return err
	}
	value, err := edit(old.Value)
	if err != nil {
		return err
	}
	if len(value) > kv.MaxInline {
		return fmt.Errorf("%w: the ring's %s may take %d bytes in all; remove some first", kv.ErrTooLarge, s.name, kv.MaxInline)
	}
	put := kv.Op{Kind: kv.Put, Value: value, If: kv.IfVersion, Version: old.Version}
	if old.Version == 0 {
		put.If = kv.IfAbsent
	}
	_, err = s.do(ctx, put)
	if errors.Is(err, kv.ErrCondition) {
		return errOvertaken
	}
	return err
}

func (s *setting) read(ctx context.Context) (kv.Result, error) {
	record, err := s.do(ctx, kv.Op{Kind: kv.Get})
	if errors.Is(err, kv.ErrNotFound) {
		return kv.Result{}, nil
	}
	record.Value = bytes.Clone(record.Value) // a local replica may share it
	return record, err
}

func (s *setting) do(ctx context.Context, op kv.Op) (kv.Result, error) {
	op.Key = s.key()
	return keys.Await(ctx, keys.InTable(wire.System, s.n.do), op)
}
