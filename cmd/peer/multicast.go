package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/pubsub"
)

func multicastCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "publish", ArgsUsage: "CHANNEL [MESSAGE]", Category: groupChannels, Action: connected(publish),
		Usage:       "send a message to all who are subscribed to a channel now",
		Description: "Without MESSAGE it sends a file or standard input, of up to 1 MiB. Messages are not stored.",
		Flags: clientFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "read the message from `F`"},
			boolFlag("lines", "send each line of the input as a message, as it comes")),
	}, {
		Name: "subscribe", ArgsUsage: "CHANNEL", Category: groupChannels, Action: connected(subscribe),
		Usage: "print a channel's messages as they come, one a line",
		Description: "A message that is not one line of text is quoted. Standard error tells when the subscription\n" +
			"is established, and when messages may have been missed. With --json these are events too.",
		Flags: clientFlags(
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "exit after `N` messages", DefaultText: "never"},
			boolFlag("raw", "write exactly the messages' bytes, with nothing between them")),
	}}
}

func channelArg(c *cli.Context) (string, error) {
	channel := c.Args().First()
	if pubsub.Check(channel, 0) != nil {
		return "", usageErrorf("a channel's name has 1 to %d bytes, and this one has %d", pubsub.MaxChannel, len(channel))
	}
	return channel, nil
}

// published is what "peer publish" prints as JSON.
type published struct {
	Messages int `json:"published"`
}

func publish(c *cli.Context, cl *client.Client) error {
	channel, err := channelArg(c)
	if err != nil {
		return err
	}
	var result published
	send := func(data []byte) error {
		err := cl.Publish(c.Context, channel, data)
		if err == nil {
			result.Messages++
		}
		return err
	}
	switch {
	case c.NArg() > 1 && (c.IsSet("file") || c.Bool("lines")):
		return usageErrorf("give a MESSAGE or an input for --file or --lines, not both")
	case c.NArg() > 1:
		err = send([]byte(c.Args().Get(1)))
	case c.Bool("lines"):
		err = readFrom(c, c.String("file"), func(r io.Reader, _ int64) error { return eachLine(r, send) })
	default:
		err = readFrom(c, c.String("file"), func(r io.Reader, _ int64) error {
			data, err := io.ReadAll(io.LimitReader(r, pubsub.MaxMessage+1))
			if err != nil {
				return err
			}
			return send(data)
		})
	}
	if err != nil && result.Messages > 0 {
		return fmt.Errorf("after %s: %w", counted(result.Messages, "message"), err)
	}
	if err != nil {
		return err
	}
	return report(c, result, func(io.Writer) {})
}

func eachLine(r io.Reader, use func(line []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, pubsub.MaxMessage+len("\r\n"))
	for lines.Scan() {
		if lines.Err() != nil {
			break // The input broke off within this line.
		}
		if err := use(lines.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("a line is over 1 MiB, which is the most that a message has")
	}
	return lines.Err()
}

func subscribe(c *cli.Context, cl *client.Client) error {
	channel, err := channelArg(c)
	switch {
	case err != nil:
		return err
	case c.IsSet("count") && c.Int("count") < 1:
		return usageErrorf("--count must be at least 1")
	case c.Bool("raw") && c.Bool("json"):
		return usageErrorf("give --raw or --json, not both")
	}
	messages := 0
	for e, err := range cl.Subscribe(c.Context, channel) {
		if err == nil {
			err = printDelivery(c, e)
		}
		if err != nil {
			return unlessInterrupted(c, err)
		}
		if e.Kind != pubsub.Message {
			continue
		}
		messages++
		if messages == c.Int("count") {
			break
		}
	}
	return nil
}

func printDelivery(c *cli.Context, e pubsub.Event) (err error) {
	switch {
	case c.Bool("json"):
		err = jsonLines(c.App.Writer).Encode(rpc.DeliveryOf(e))
	case e.Kind == pubsub.Subscribed:
		notef(c, "Subscribed; Ctrl-C stops.")
	case e.Kind == pubsub.Gap:
		notef(c, "Gap: messages may have been missed.")
	case c.Bool("raw"):
		_, err = c.App.Writer.Write(e.Data)
	default:
		_, err = fmt.Fprintln(c.App.Writer, printable(string(e.Data)))
	}
	return err
}
