package pastry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kringle/kringle/coord/pastry"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/testnet/simcoord"
)

func ExampleBroadcast() {
	report, err := simcoord.Run(context.Background(), trial.Spec{Algorithm: "broadcast", Nodes: 100})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK, report.Messages[pastry.Spread], report.Messages[pastry.Echo])
	// Output: true 99 99
}

func ExampleDetector() {
	report, err := simcoord.Run(context.Background(), trial.Spec{Algorithm: "detector", IDs: "1,2,3", Crashes: []string{"2@6"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK, report.Figures["all_know_s"] < 3)
	// Output: true true
}
