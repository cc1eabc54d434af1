package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/pkg/watermark"
)

func (a *app) triggersCommand() *cobra.Command {
	var count uint
	command := &cobra.Command{
		Use: "triggers FLOW", Short: "Print a flow's marks as they are finished, as JSON, one a line", Args: takes(1, 1),
		RunE: func(command *cobra.Command, arguments []string) error {
			return a.triggers(command.Context(), arguments[0], count)
		},
	}
	command.Flags().UintVar(&count, "count", 0, "stop after this many marks")
	return command
}

func (a *app) triggers(ctx context.Context, flow string, count uint) error {
	conn, err := a.nats(ctx)
	if err != nil {
		return err
	}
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
