package objects

import "io"

// Send writes a whole body to w, and counts its bytes.
func (r *Reader) Send(w io.Writer) (sent int64, err error) {
	if r.data != nil {
		n, err := w.Write(r.data)
		return int64(n), err
	}
	for body := r.entry.progress.now(); sent < body.size; {
		part, err := r.checked(&body.sums, sent)
		if err != nil {
			return sent, err
		}
		n, err := w.Write(part)
		sent += int64(n)
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

// Follow gives w the body for as long as it is still arriving, and leaves the rest
// to Read. Those bytes were just written, and need no check, so they go as a
// file, which the system sends to a socket without a copy.
func (r *Reader) Follow(w io.ReaderFrom) (sent int64, _ error) {
	for {
		body, err := r.await()
		if err != nil || body.done {
			return sent, err
		}
		if err := r.openFile(); err != nil {
			return sent, err
		}
		if _, err := r.file.Seek(r.pos, io.SeekStart); err != nil {
			return sent, err
		}
		// A slow client comes back here often, and gets checked bytes once they are old.
		n, err := w.ReadFrom(io.LimitReader(r.file, min(body.size-r.pos, 8*ChunkSize)))
		r.pos += n
		sent += n
		if n == 0 && err == nil {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return sent, err
		}
	}
}
