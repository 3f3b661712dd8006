package store

import "slices"

// pager makes the pages of a start, from Badger's records in order.
type pager struct {
	index *index
	// waiting is the listings whose pages have not begun.
	waiting []listing
	from    string
	page    page
	// last is the page's last key so far, be it loose or bundled.
	last []byte
}

func (p *pager) add(key []byte, m mark) {
	p.beginPagesUpTo(string(key))
	if string(key) > string(p.last) {
		if len(p.page.marks) >= pageSize {
			p.begin(listing{from: between(p.last, key)})
		}
		p.last = append(p.last[:0], key...)
	}
	p.page.marks = append(p.page.marks, m)
}

func (p *pager) beginPagesUpTo(key string) {
	if p.from < firstUserKey && firstUserKey <= key {
		p.begin(listing{from: firstUserKey})
	}
	for ; len(p.waiting) > 0 && p.waiting[0].from <= key; p.waiting = p.waiting[1:] {
		p.begin(p.waiting[0])
	}
}

func (p *pager) begin(l listing) {
	p.endPage()
	p.from, p.page, p.last = l.from, page{marks: p.page.marks[:0], bundle: l.bundle}, append(p.last[:0], l.last...)
}

func (p *pager) endPage() {
	p.index.pages.Set(p.from, page{slices.Clone(p.page.marks), p.page.bundle, len(p.page.marks)})
}

func (p *pager) finish() {
	p.beginPagesUpTo(afterAll)
	p.endPage()
}
