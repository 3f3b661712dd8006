package rpc

// Replicas asks for another number of copies of each key.
type Replicas struct {
	Replicas int `json:"replicas"`
}
