package jetstream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/pkg/operator"
)

const lossInterval = 10 * time.Second

var failOnDataLoss = operator.Option{
	Name: "failOnDataLoss", Kind: operator.Bool, Default: "true",
	Help: `Stops the flow if messages were removed before it read them, or may have been. With "false" they are counted, and it goes on.`,
}

// advise makes a loss the end of the flow, and says how to go on.
func (r *reader) advise(err error) error {
	if !feed.IsLoss(err) {
		return err
	}
	advice := `to count what is lost and go on, add failOnDataLoss="false" to the load`
	if flow := r.env.Instance.Flow; flow != "" {
		advice += fmt.Sprintf(" (`tidemark reset %s` starts afresh instead, and so repeats the rows that the sources still have)", flow)
	}
	return operator.Fatal(fmt.Errorf("%w; %s", err, advice))
}

func (r *reader) skipsLosses() bool {
	return r.node.Options.Has(failOnDataLoss.Name) && !r.node.Options.Bool(failOnDataLoss.Name)
}

// lossLog writes the losses that are passed over, in no more than one line for each lossInterval.
type lossLog struct {
	first    string
	messages int64
	written  time.Time
}

// add returns the number of the losses' messages.
func (l *lossLog) add(losses []feed.Loss) (messages int64) {
	for _, loss := range losses {
		l.first, messages = cmp.Or(l.first, loss.What), messages+int64(loss.Messages)
	}
	l.messages += messages
	return messages
}

func (l *lossLog) write(r *reader, last bool) {
	if l.first != "" && (last || time.Since(l.written) >= lossInterval) {
		r.env.Log.Warn().Str("table", r.node.Name).Int64("lost", l.messages).Msg(l.first + `; going on, as failOnDataLoss is "false"`)
		*l = lossLog{written: time.Now()}
	}
}
