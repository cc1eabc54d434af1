package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/pkg/watermark"
)

var errNoStream = errors.New("no stream holds it")

// tailing says which messages to print.
type tailing struct {
	onlyNew, follow bool
	count           uint
}

func (a *app) tailCommand() *cobra.Command {
	var t tailing
	var once bool
	command := &cobra.Command{
		Use: "tail SUBJECT", Short: "Print a subject's stored messages, one a line, and then new ones as they come", Args: takes(1, 1),
		RunE: func(command *cobra.Command, arguments []string) error {
			switch pattern := arguments[0]; {
			case subject.Check(pattern) != nil:
				return wrongCallf("%q is not a subject: it has no spaces or empty parts", pattern)
			case once && t.onlyNew:
				return wrongCallf("--once with --new would print nothing; leave one out")
			}
			t.follow = !once
			if once {
				a.embedding = openIfIdle
			}
			return a.tail(command.Context(), arguments[0], t)
		},
	}
	command.Flags().BoolVar(&once, "once", false, "print what is there now, then stop")
	command.Flags().BoolVar(&t.onlyNew, "new", false, "leave out what is there now")
	command.Flags().UintVar(&t.count, "count", 0, "stop after this many messages")
	return command
}

func (a *app) rejectedCommand() *cobra.Command {
	var t tailing
	command := &cobra.Command{
		Use: "rejected FLOW", Short: "Print what a flow has rejected, as JSON, one a line", Args: takes(1, 1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if !t.follow {
				a.embedding = openIfIdle
			}
			err := a.tail(command.Context(), commitloop.RejectsSubject(arguments[0]), t)
			if errors.Is(err, errNoStream) {
				return fmt.Errorf("no flow named %s has been stored here; a flow that stores nothing logs its rejects", arguments[0])
			}
			return err
		},
	}
	command.Flags().BoolVar(&t.follow, "follow", false, "go on printing new rejects")
	return command
}

func (a *app) tail(ctx context.Context, subject string, t tailing) error {
	conn, err := a.nats(ctx)
	if err != nil {
		return err
	}
	stream, err := conn.JetStream().StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = errNoStream
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", subject, err)
	}
	config := jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}, InactiveThreshold: time.Minute}
	if t.onlyNew {
		config.DeliverPolicy = jetstream.DeliverNewPolicy
	}
	consumer, err := conn.JetStream().OrderedConsumer(ctx, stream, config)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", subject, err)
	}
	left := consumer.CachedInfo().NumPending
	if !t.follow && left == 0 {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(2*int(conn.Core().MaxPayload()) + 1<<20))
	if err != nil {
		return err
	}
	defer messages.Stop()
	out := bufio.NewWriter(a.stdout)
	for printed := uint(1); ; printed++ {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return errors.Join(out.Flush(), unlessStopped(ctx, err))
		}
		metadata, err := message.Metadata()
		if err != nil {
			return err
		}
		_, _ = out.Write(bytes.TrimRight(message.Data(), "\r\n")) // the error stays until Flush
		_ = out.WriteByte('\n')
		done := printed == t.count || !t.follow && (uint64(printed) == left || metadata.NumPending == 0)
		if done || metadata.NumPending == 0 {
			if err := out.Flush(); done || err != nil {
				return err
			}
		}
	}
}

// unlessStopped drops an error that only says that the user has seen enough.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (a *app) triggersCommand() *cobra.Command {
	var count uint
	command := &cobra.Command{
		Use: "triggers FLOW", Short: "Print a flow's marks as they are finished, as JSON, one a line", Args: takes(1, 1),
		RunE: a.connected(talkToEmbedded, func(ctx context.Context, conn *bus.Conn, arguments []string) error {
			return a.triggers(ctx, conn, arguments[0], count)
		}),
	}
	command.Flags().UintVar(&count, "count", 0, "stop after this many marks")
	return command
}

func (a *app) triggers(ctx context.Context, conn *bus.Conn, flow string, count uint) error {
	prefix := watermark.Subject(flow, "")
	subscription, err := conn.Core().SubscribeSync(prefix + "*")
	if err == nil {
		err = conn.Core().Flush()
	}
	if err != nil {
		return err
	}
	a.log.Info().Msgf("listening on %s*", prefix)
	out := json.NewEncoder(a.stdout)
	out.SetEscapeHTML(false)
	for printed := uint(0); ; {
		message, err := subscription.NextMsgWithContext(ctx)
		if err != nil {
			return unlessStopped(ctx, err)
		}
		triggers, err := watermark.Decode(message.Data)
		if err != nil {
			a.log.Warn().Err(err).Str("subject", message.Subject).Msg("skipping a message")
		}
		name, _ := url.PathUnescape(strings.TrimPrefix(message.Subject, prefix))
		for _, trigger := range triggers {
			for variable, value := range trigger.Variables {
				if number, ok := value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
					trigger.Variables[variable] = fmt.Sprint(number) // JSON has no such numbers
				}
			}
			if err := out.Encode(struct {
				Name string `json:"name"`
				watermark.Trigger
			}{name, trigger}); err != nil {
				return err
			}
			if printed++; printed == count {
				return nil
			}
		}
	}
}
