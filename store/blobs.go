package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// blobs is a folder with one file for each large value, so that disk use follows
// the live data. A file holds the value, its key, and the key's length in two
// bytes. Its name is the number of its commit and a count within that.
type blobs string

// pointer is what Badger holds of a large value, big-endian: the commit (8
// bytes), the count (4), the size (4), the CRC-32C (4) and the value's head.
type pointer []byte

const blobName = "%016x-%08x"

func (p pointer) name() string {
	return fmt.Sprintf(blobName, binary.BigEndian.Uint64(p), binary.BigEndian.Uint32(p[8:]))
}

func (b blobs) read(p pointer, depth Depth) (Value, error) {
	size := int(binary.BigEndian.Uint32(p[12:]))
	if depth == Head {
		return Value{p[20:], size}, nil
	}
	data, err := os.ReadFile(filepath.Join(string(b), p.name()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Value{}, err
	}
	if len(data) < size || crc32.Checksum(data[:size], castagnoli) != binary.BigEndian.Uint32(p[16:]) {
		return Value{}, ErrDamaged
	}
	return Value{data[:size:size], size}, nil
}

// owner returns the key that a file was written for, or "" if it is cut short.
func (b blobs) owner(name string) (string, error) {
	f, err := os.Open(filepath.Join(string(b), name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	var length [2]byte
	end, err := f.Seek(-2, io.SeekEnd)
	if err != nil {
		return "", nil
	}
	if _, err := io.ReadFull(f, length[:]); err != nil {
		return "", err
	}
	key := make([]byte, min(int64(binary.BigEndian.Uint16(length[:])), end))
	_, err = f.ReadAt(key, end-int64(len(key)))
	return string(key), err
}

// blobWriter writes the files of one commit, several at once so that their
// syncs share the disk's time.
type blobWriter struct {
	dir    string
	commit uint64
	count  uint32
	group  errgroup.Group
}

func (b blobs) writer(commit uint64) *blobWriter {
	w := &blobWriter{dir: string(b), commit: commit}
	w.group.SetLimit(8)
	return w
}

func (w *blobWriter) add(key string, value []byte) pointer {
	w.count++
	p := binary.BigEndian.AppendUint64(nil, w.commit)
	p = binary.BigEndian.AppendUint32(p, w.count)
	p = binary.BigEndian.AppendUint32(p, uint32(len(value)))
	p = binary.BigEndian.AppendUint32(p, crc32.Checksum(value, castagnoli))
	path := filepath.Join(w.dir, pointer(p).name())
	w.group.Go(func() error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		if _, err = f.Write(value); err == nil {
			_, err = f.Write(binary.BigEndian.AppendUint16([]byte(key), uint16(len(key))))
		}
		return errors.Join(err, syncData(f), f.Close())
	})
	return append(p, value[:HeadSize]...)
}

func (w *blobWriter) finish() error {
	if err := w.group.Wait(); err != nil || w.count == 0 {
		return err
	}
	return syncDir(w.dir)
}
