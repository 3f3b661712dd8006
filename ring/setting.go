package ring

import "context"

// Setting is one value for the whole ring, such as its mirrors. Only members
// read or change it. Each keeps the last value that it saw on its disk.
type Setting interface {
	// Change replaces the value by what edit makes of it, and tells the members
	// that run. edit is called again if another change came between.
	Change(ctx context.Context, edit func(old []byte) ([]byte, error)) error
	// Refresh reads the value from the ring now.
	Refresh(ctx context.Context) error
}
