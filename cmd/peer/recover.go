package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/ring"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name: "recover", Category: groupData, Action: connected(recoverArcs),
		Usage: "revive the arcs whose majority is gone for good; this may lose writes",
		Description: "If the missing peers can be started, do that instead: it loses nothing.\n" +
			"It ends with a list of the large values that have lost a part, also when there is nothing to revive.",
		Flags: clientFlags(boolFlag("yes", "skip the question"),
			boolFlag("discard", "free the parts of large values that are kept in case a lost peer returns")),
	}
}

func recoverArcs(c *cli.Context, cl *client.Client) error {
	if c.Bool("discard") {
		return discardStranded(c, cl)
	}
	plan, err := cl.PlanRecovery(c.Context)
	if err != nil {
		return err
	}
	overview, err := cl.RingStatus(c.Context)
	if err != nil {
		return err
	}
	printLosses(c.App.ErrWriter, overview.Peers)
	if len(plan) == 0 {
		return reportRecovery(c, cl, plan, "Nothing to recover: every arc has a live majority.")
	}
	if err := warnOfLoss(c, plan); err != nil {
		return err
	}
	if !c.Bool("yes") {
		if err := confirm(c, "Recover "+counted(len(plan), "arc")+"?"); err != nil {
			return err
		}
	}
	revived, err := cl.Recover(c.Context, plan)
	if err != nil {
		// The traces in the arcs that were revived are gone by the next run.
		printTorn(c.App.ErrWriter, plan)
		return fmt.Errorf("%w; some arcs may have been revived, and it is safe to run this again", err)
	}
	summary := fmt.Sprintf("Revived %s.", counted(len(revived), "arc"))
	if left := len(plan) - len(revived); left > 0 {
		summary += fmt.Sprintf("\nLeft %s alone that changed meanwhile; see \"peer status --ring\".", counted(left, "arc"))
	}
	return reportRecovery(c, cl, revived, summary)
}

func warnOfLoss(c *cli.Context, plan []ring.Outage) error {
	empty := 0
	for _, o := range plan {
		if o.Holder.IsZero() {
			empty++
		}
	}
	w := columns(c.App.ErrWriter)
	printOutages(w, plan)
	fmt.Fprint(w, `
Each arc goes on from its best copy. Writes that only the missing replicas had
will be lost, even acknowledged ones, and reads may go back to older values.
If those peers can be started, or are only cut off from here, stop: that loses nothing.
`)
	if torn := tornIn(plan); len(torn) > 0 {
		fmt.Fprintf(w, "At least %s may be torn; the list comes afterwards.\n", counted(len(torn), "transaction"))
	}
	if empty > 0 {
		fmt.Fprintf(w, "No copy is left of %s: ALL keys there will be lost.\n", counted(empty, "arc"))
		fmt.Fprint(w, `Values over 1 MiB are stored in parts all over the ring. Each that has a part there
will be unreadable too, wherever its key is, until a missing peer returns. That may be
most of them; they are listed afterwards.
`)
	}
	return w.Flush()
}

// confirm asks a question, and fails unless the answer is yes.
func confirm(c *cli.Context, question string) error {
	fmt.Fprintf(c.App.ErrWriter, "\n%s [y/N] ", question)
	input := interruptible(c.Context, c.App.Reader)
	defer input.Close()
	answer, err := bufio.NewReader(io.LimitReader(input, 100)).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case answer == "y" || answer == "yes":
		return nil
	case err != nil:
		notef(c, "")
		return errors.New("no answer came, so nothing was changed; --yes skips the question")
	}
	return errors.New("nothing was changed")
}
