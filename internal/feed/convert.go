package feed

import "iter"

// Convert returns the items in another form.
func Convert[A, B any](items iter.Seq2[A, error], form func(A) B) iter.Seq2[B, error] {
	return func(yield func(B, error) bool) {
		items(func(item A, err error) bool { return yield(form(item), err) })
	}
}

// Refuse returns a sequence of only an error.
func Refuse[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { yield(*new(T), err) }
}
