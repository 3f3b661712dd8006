package trial_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/testnet/simcoord"
)

// The highest process crashes after it has told two others that it leads.
func Example() {
	spec := trial.Spec{Algorithm: "bully", IDs: "3,7,5,1", Crashes: []string{"7@2"}}
	report, err := simcoord.Run(context.Background(), spec)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK, report.Leader)
	// Output: true 5
}
