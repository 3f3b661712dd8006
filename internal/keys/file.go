package keys

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"time"

	"github.com/kringle/kringle/kv"
)

// An export file is fileMagic, the format as one byte, records, an empty head,
// and the SHA-256 of all before it. A record is a head, a key and a value. A head
// is the key's length (2 bytes), the value's (8) and the time of expiry in Unix
// milliseconds, or 0 (8), all big-endian.
const (
	// The line ends show a transfer in text mode at once.
	fileMagic  = "KRINGLE EXPORT\r\n\x1a\n"
	fileFormat = 1
	headSize   = 2 + 8 + 8
	fileBuffer = 256 << 10
)

// record is a key in an export file, without its value.
type record struct {
	key  string
	size int64
	// expires is in Unix milliseconds, or 0.
	expires int64
}

// expiry returns when a TTL ends, as records have it.
func expiry(now time.Time, ttl time.Duration) int64 {
	if ttl <= 0 {
		return 0
	}
	return now.Add(ttl).UnixMilli()
}

type fileWriter struct {
	out    io.Writer
	sum    hash.Hash
	buf    *bufio.Writer
	totals kv.Totals
}

func newFileWriter(out io.Writer) *fileWriter {
	w := &fileWriter{out: out, sum: sha256.New()}
	w.buf = bufio.NewWriterSize(io.MultiWriter(w.sum, out), fileBuffer)
	// A bufio.Writer keeps its first error, and returns it from each later call.
	_, _ = w.buf.Write(append([]byte(fileMagic), fileFormat))
	return w
}

func (w *fileWriter) head(r record) error {
	b := binary.BigEndian.AppendUint16(w.buf.AvailableBuffer(), uint16(len(r.key)))
	b = binary.BigEndian.AppendUint64(b, uint64(r.size))
	b = binary.BigEndian.AppendUint64(b, uint64(r.expires))
	_, err := w.buf.Write(append(b, r.key...))
	return err
}

func (w *fileWriter) add(r record, value io.Reader) error {
	if err := w.head(r); err != nil {
		return err
	}
	if _, err := io.Copy(w.buf, value); err != nil {
		return err
	}
	w.totals.Keys++
	w.totals.Bytes += r.size
	return nil
}

func (w *fileWriter) finish() error {
	if err := errors.Join(w.head(record{}), w.buf.Flush()); err != nil {
		return err
	}
	_, err := w.out.Write(w.sum.Sum(nil))
	return err
}

// readFile calls visit for each record, which need not read its value. Whether
// the records were sound is known only once readFile returns.
func readFile(in io.Reader, visit func(r record, value io.Reader) error) error {
	buf, sum := bufio.NewReaderSize(in, fileBuffer), sha256.New()
	summed := io.TeeReader(buf, sum)
	if err := readMagic(summed); err != nil {
		return err
	}
	room, value := new(recordBuffer), new(exactly)
	for {
		r, err := readRecord(summed, room)
		if err != nil {
			return err
		}
		if r == (record{}) {
			break
		}
		*value = exactly{summed, r.size}
		if err := visit(r, value); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, value); err != nil {
			return cut(err)
		}
	}
	end, err := io.ReadAll(io.LimitReader(buf, sha256.Size+1))
	switch {
	case err != nil:
		return cut(err)
	case len(end) < sha256.Size:
		return cut(io.EOF)
	case !bytes.Equal(end[:sha256.Size], sum.Sum(nil)):
		return damaged("it fails its checksum")
	case len(end) > sha256.Size:
		return damaged("it goes on after its end marker")
	}
	return nil
}

func readMagic(in io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(in, int64(len(fileMagic))+1))
	whole := len(start) > len(fileMagic)
	switch {
	case err != nil:
		return cut(err)
	case len(start) == 0:
		return invalid("the export file is empty; make one with `peer export`")
	case !whole && bytes.HasPrefix([]byte(fileMagic), start):
		return cut(io.EOF)
	case bytes.HasPrefix(start, []byte(fileMagic)):
		if format := start[len(fileMagic)]; format != fileFormat {
			return invalid("the export file has format %d, and this version reads format %d; import it with a newer peer", format, fileFormat)
		}
		return nil
	case bytes.HasPrefix(start, []byte(fileMagic[:len("KRINGLE EXPORT")])):
		return damaged("its line ends were changed, as by a transfer in text mode")
	}
	return invalid("this is not an export file; give one that `peer export` wrote, unpacked if it was compressed")
}

// recordBuffer is room for a head or a key.
type recordBuffer [kv.MaxKey]byte

func readRecord(in io.Reader, buf *recordBuffer) (record, error) {
	head := (*[headSize]byte)(buf[:])
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return record{}, cut(err)
	}
	if *head == [headSize]byte{} {
		return record{}, nil
	}
	keySize := binary.BigEndian.Uint16(head[:])
	r := record{size: int64(binary.BigEndian.Uint64(head[2:])), expires: int64(binary.BigEndian.Uint64(head[10:]))}
	if keySize == 0 || keySize > kv.MaxKey || r.size < 0 || r.size > kv.MaxValue || r.expires < 0 {
		return record{}, damaged("a record is out of range")
	}
	key := buf[:keySize]
	if _, err := io.ReadFull(in, key); err != nil {
		return record{}, cut(err)
	}
	r.key = string(key)
	return r, nil
}

func damaged(how string) error {
	return invalid("the export file is damaged: %s; use another copy, or export again", how)
}

func cut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged("it is cut short")
	}
	return fmt.Errorf("reading the export file: %w", err)
}

// Verify reads a whole export file, and returns what it holds if it is sound.
func Verify(in io.Reader) (kv.Totals, error) {
	var totals kv.Totals
	err := readFile(in, func(r record, _ io.Reader) error {
		totals.Keys++
		totals.Bytes += r.size
		return nil
	})
	if err != nil {
		return kv.Totals{}, err
	}
	return totals, nil
}

// ReadFile visits the keys of an export file. Whether they were sound is known only once it returns.
func ReadFile(in io.Reader, visit func(key string, value io.Reader) error) error {
	return readFile(in, func(r record, value io.Reader) error { return visit(r.key, value) })
}

// WriteFile writes an export file of keys that do not expire.
func WriteFile(out io.Writer, values iter.Seq2[string, []byte]) error {
	w := newFileWriter(out)
	for key, value := range values {
		if err := w.add(record{key: key, size: int64(len(value))}, bytes.NewReader(value)); err != nil {
			return err
		}
	}
	return w.finish()
}
