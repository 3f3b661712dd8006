package objects

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
)

// Creating a file costs more than all else in copying a small object, so those that
// arrive together share one: a pack. Each has an extent of whole blocks in it, which
// becomes a hole when the object goes. So nothing ever moves, and no room is lost.
//
// An extent holds the pack's name, the 32-bit lengths of its front and of the
// record, the record, spare room, and then the body. The name is random, so no
// body can pass for the start of an extent.
const (
	packSuffix = ".pack"
	nameSize   = 32
	prefixSize = nameSize + 8
	// headSlack lets a validation make a record longer.
	headSlack = 256
)

// pack is a file of extents. The store's lock guards live.
type pack struct {
	path, name string
	live       int
}

// extent is an object's place in a pack. front is all before the body.
type extent struct {
	pack            *pack
	at, front, size int64
}

// appendFront appends the front of an extent. If the record does not fit, the
// front is blank, and the object does not survive a restart.
func (x extent) appendFront(b, record []byte) []byte {
	end := len(b) + int(x.front)
	if prefixSize+int64(len(record)) <= x.front {
		b = append(b, x.pack.name...)
		b = binary.BigEndian.AppendUint32(b, uint32(x.front))
		b = binary.BigEndian.AppendUint32(b, uint32(len(record)))
		b = append(b, record...)
	}
	return append(b, make([]byte, end-len(b))...)
}

func (x extent) overwrite(data []byte) error {
	file, err := os.OpenFile(x.pack.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, x.at)
	return errors.Join(err, file.Close())
}

// erase removes an extent from a pack that others still use.
func (s *Store) erase(x extent) {
	err := punchHole(x.pack.path, x.at, x.size)
	if err == nil || errors.Is(err, os.ErrNotExist) {
		return
	}
	// This file system would give the room back only with the whole pack.
	s.holeless.Store(true)
	if x.overwrite(make([]byte, x.size)) != nil {
		_ = os.Remove(x.pack.path) // A purged object must not come back.
	}
}

// vacate gives up the extent of an entry that is gone, and the pack with its last.
func (s *Store) vacate(e *entry) {
	x := e.extent
	if x.pack == nil {
		return
	}
	e.extent = extent{}
	x.pack.live--
	if x.pack.live == 0 {
		s.trash = append(s.trash, x.pack.path)
	} else {
		s.holes = append(s.holes, x)
	}
}

// loadPack returns the sound objects of a pack. It reads no body.
func loadPack(path, name string) (entries []*entry, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p := &pack{path: path, name: strings.TrimSuffix(name, packSuffix)}
	first := make([]byte, block)
	for at := int64(0); ; {
		_, err := file.ReadAt(first, at)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		if !bytes.HasPrefix(first, []byte(p.name)) {
			at += block
			continue
		}
		e, err := p.load(file, at, first)
		if err != nil {
			return nil, err // The room of a damaged extent could never be given back.
		}
		entries = append(entries, e)
		p.live++
		at += e.extent.size
	}
}

// load reads the extent that starts with the block first.
func (p *pack) load(file *os.File, at int64, first []byte) (*entry, error) {
	front, length := int64(binary.BigEndian.Uint32(first[nameSize:])), int64(binary.BigEndian.Uint32(first[nameSize+4:]))
	if prefixSize+length > front || front > maxSmall {
		return nil, errDamaged
	}
	record := make([]byte, length)
	if _, err := file.ReadAt(record, at+prefixSize); err != nil {
		return nil, err
	}
	e, err := decodeEntry("", record)
	if err != nil {
		return nil, err
	}
	e.packed, e.extent = true, extent{p, at, front, front + e.progress.state.size}
	if e.extent.size%block != 0 {
		return nil, errDamaged
	}
	return e, nil
}
