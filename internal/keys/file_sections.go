package keys

import (
	"bufio"
	"io"
	"math"
)

const (
	// A file is read in up to maxSections places at once, which are at least sectionBytes apart.
	maxSections  = 16
	sectionBytes = 1 << 20
	// recordBytes in an average record earn one place. Large records fill the leaders' links, so
	// many arcs should share them. Small ones cost least if they go to one index of names at a time.
	recordBytes = 256
	// sectionBuffer is small, because a large value is passed over after a buffer of it is read.
	sectionBuffer = 32 << 10
)

// section reads a run of the records of an export file, and checks no checksum.
type section struct {
	file io.ReaderAt
	buf  *bufio.Reader
	room recordBuffer
	// value is where the last record's starts, and offset where the next record does.
	value, offset, end int64
	// unread is what the buffer has not yet given of that value.
	unread exactly
	ended  bool
}

func newSection(file io.ReaderAt, start, end int64) *section {
	s := &section{file: file, buf: bufio.NewReaderSize(nil, sectionBuffer), offset: start, end: end}
	s.seek()
	return s
}

func (s *section) seek() { s.buf.Reset(io.NewSectionReader(s.file, s.offset, math.MaxInt64-s.offset)) }

// next returns a record, whose value need not be read, or else sets ended.
func (s *section) next() (r record, value io.Reader, err error) {
	if s.unread.left > int64(s.buf.Buffered()) {
		s.seek()
	} else {
		_, _ = s.buf.Discard(int(s.unread.left)) // It is all in the buffer.
	}
	if s.offset < s.end {
		r, err = readRecord(s.buf, &s.room)
	}
	s.ended = r == record{}
	s.value = s.offset + headSize + int64(len(r.key))
	s.offset, s.unread = s.value+r.size, exactly{s.buf, r.size}
	return r, &s.unread, err
}

// last returns the value of the last record, to be read at any time.
func (s *section) last() *io.SectionReader {
	return io.NewSectionReader(s.file, s.value, s.offset-s.value)
}

// sectionsOf cuts a file between records, into parts of about one size.
func sectionsOf(file io.ReaderAt) ([]*section, error) {
	if err := readMagic(io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
		return nil, err
	}
	cuts, records := []int64{int64(len(fileMagic)) + 1}, int64(0)
	for all := newSection(file, cuts[0], math.MaxInt64); !all.ended; records++ {
		start := all.offset
		if _, _, err := all.next(); err != nil {
			return nil, err
		}
		if all.ended || start-cuts[len(cuts)-1] >= sectionBytes {
			cuts = append(cuts, start)
		}
	}
	parts := len(cuts) - 1
	sections := make([]*section, min(parts, maxSections, 1+int(cuts[parts]/records/recordBytes)))
	for i := range sections {
		sections[i] = newSection(file, cuts[i*parts/len(sections)], cuts[(i+1)*parts/len(sections)])
	}
	return sections, nil
}
