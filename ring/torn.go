package ring

// Torn is a transaction of which a recovery may keep some writes and lose others.
type Torn struct {
	ID string `json:"id"`
	// Keys are those that it is known to have written or compared. It may have had more.
	// Keys that are not UTF-8 are in KeysBase64.
	Keys       []string `json:"keys"`
	KeysBase64 [][]byte `json:"keys_base64,omitempty"`
}
