package redis

import (
	"testing"

	"github.com/kringle/kringle/internal/budget"
)

func TestClientsStayWithinTheBudgetOfDescriptors(t *testing.T) {
	server := serve(t, Config{Store: newPuppet(t)})
	// Other clients have all descriptors but two.
	taken := 0
	for step := budget.Limit(); step > 0; step /= 2 {
		budget.Redis.Add(step)
		if budget.Redis.Take() {
			taken += step + 1
		} else {
			budget.Redis.Add(-step)
		}
	}
	for budget.Redis.Take() {
		taken++
	}
	budget.Redis.Add(-2)
	defer budget.Redis.Add(2 - taken)

	first := server.member(t)
	stranger := server.stranger(t)
	server.member(t)
	stranger.replies("closed")
	server.stranger(t).replies("-ERR max number of clients reached", "closed")
	first.expect("QUIT", "+OK")
	first.replies("closed")
	eventually(t, "its descriptor is given back", budget.Redis.Take)
	budget.Redis.Release()
}
