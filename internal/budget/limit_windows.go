package budget

// Limit is how many handles the process may have.
func Limit() int { return 1 << 24 }
