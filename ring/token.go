package ring

import "time"

// Token describes what an application's token allows. The secret is no part of it.
type Token struct {
	Name string
	// Prefix confines it to the keys, locks and channels whose names start with that.
	// It sees them without the prefix.
	Prefix   string
	ReadOnly bool
	// KeyTTL, if above zero, is the lifetime of each key that it writes without one.
	KeyTTL time.Duration
	// Expires is when it ends, or zero for never.
	Expires time.Time
}
