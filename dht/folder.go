package dht

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/p2p"
	"github.com/kringle/kringle/internal/statefile"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/store"
)

const (
	lockFile     = "lock"
	identityFile = "identity"
	settingsFile = "node.json"
	knownFile    = "known"
)

// folder is a peer's folder, which it has to itself.
type folder struct {
	dir  string
	lock *flock.Flock
}

func openFolder(dir string) (*folder, error) {
	if err := store.CheckFormat(dir); err != nil {
		return nil, err
	}
	f := &folder{dir: dir}
	f.lock = flock.New(f.path(lockFile))
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%w: a peer is already running in %s; stop it, or give this one a folder of its own with --data", ErrFolderInUse, dir)
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() error { return f.lock.Close() }

// identity returns nil for a folder that no peer has run in.
func (f *folder) identity() (*trust.Identity, error) {
	const advice = "restore that file from a backup, or move the folder away and join again with a ticket"
	id := new(trust.Identity)
	found, err := statefile.Read(f.path(identityFile), id)
	switch {
	case errors.Is(err, statefile.ErrDamaged):
		return nil, fmt.Errorf("%w; %s", err, advice)
	case err != nil || found:
		return id, err
	}
	// A new identity on top of an old peer's data would pass for an empty ring.
	if _, err := os.Stat(f.path(settingsFile)); err == nil {
		return nil, fmt.Errorf("%s is missing; %s", f.path(identityFile), advice)
	}
	return nil, nil
}

// settings is the part of a Config that a folder remembers.
type settings struct {
	Listen   []string `json:"listen,omitempty"`
	Announce []string `json:"announce,omitempty"`
	// Ports holds the port that each address last had.
	Ports        []uint16      `json:"ports,omitempty"`
	ReplaceAfter time.Duration `json:"replace_after_ns,omitempty"`
	LeafSet      int           `json:"leaf_set,omitempty"`
}

// settings returns the last settings, overridden by those that cfg has.
func (f *folder) settings(cfg Config) (s settings, err error) {
	data, err := os.ReadFile(f.path(settingsFile))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("cannot read %s: %w; mend it, or delete it to go back to the defaults", f.path(settingsFile), err)
	}
	if cfg.Listen != nil {
		s.Listen = cfg.Listen
	}
	if cfg.Announce != nil {
		s.Announce = cfg.Announce
	}
	s.ReplaceAfter, s.LeafSet = cmp.Or(cfg.ReplaceAfter, s.ReplaceAfter), cmp.Or(cfg.LeafSet, s.LeafSet)
	return s, nil
}

func (f *folder) saveSettings(s settings) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return store.WriteFile(f.path(settingsFile), append(data, '\n'))
}

// listen binds the peer's ports, and notes them for the next start.
func (s *settings) listen(onHost bool) (*p2p.Listeners, error) {
	if onHost {
		return p2p.Listen(nil, nil, s.Announce)
	}
	addresses, prefer := s.Listen, s.Ports
	if len(addresses) == 0 {
		addresses, prefer = []string{":0"}, append(prefer, DefaultPort)
	}
	listeners, err := p2p.Listen(addresses, prefer, s.Announce)
	if err == nil {
		s.Ports = listeners.Ports()
	}
	return listeners, err
}

// known is the peers that a restart tries first. Its file exists once the peer
// has been ready.
type known []guid.ID

func (k *known) Code(c *codec.Codec) { codec.Slice(c, (*[]guid.ID)(k), 1<<16, (*codec.Codec).ID) }
