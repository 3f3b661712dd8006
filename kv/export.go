package kv

// ExportOptions change what an export does. With the zero value it holds all keys, as of
// one moment.
type ExportOptions struct {
	// SkipDamaged leaves out the large values that have lost a chunk, and counts them as skipped.
	SkipDamaged bool
	// KeyByKey pauses no writer, and takes each key as it is when its turn comes. So the file
	// may hold part of a transaction, or a write without an earlier one.
	KeyByKey bool
}
