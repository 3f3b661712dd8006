package codec

import (
	"encoding/binary"
	"fmt"
	"io"
)

// AppendHeader appends the header of a frame whose body has size bytes.
func AppendHeader(b []byte, size int) []byte { return binary.BigEndian.AppendUint32(b, uint32(size)) }

// BodySize returns the size that a header announces, if it is at most limit.
func BodySize(header []byte, limit int) (int, error) {
	size := binary.BigEndian.Uint32(header)
	if uint64(size) > uint64(limit) {
		return 0, fmt.Errorf("%w: a frame of %d bytes is over the limit of %d", ErrMalformed, size, limit)
	}
	return int(size), nil
}

// WriteFrame writes a header and body with one call of w.
func WriteFrame(w io.Writer, body []byte) error {
	frame := AppendHeader(make([]byte, 0, HeaderSize+len(body)), len(body))
	_, err := w.Write(append(frame, body...))
	return err
}

// ReadHeader returns the size of the next frame's body, if it is at most limit.
func ReadHeader(r io.Reader, limit int) (int, error) {
	var header [HeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, err
	}
	return BodySize(header[:], limit)
}

// ReadFrame returns the next frame's body, if it is at most limit bytes long.
// Each body has memory of its own, as decoded values point into it.
func ReadFrame(r io.Reader, limit int) ([]byte, error) {
	size, err := ReadHeader(r, limit)
	if err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(r, body)
	return body, err
}
