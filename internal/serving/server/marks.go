package server

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	shownMarks = 40
	// mostMarkedFlows bounds what flows that come and go can leave behind.
	mostMarkedFlows = 4096
)

// marks keeps the latest marks that each flow has announced since the server started.
type marks struct {
	subscription *nats.Subscription

	mu      sync.Mutex
	byToken map[string][]shownMark
}

type shownMark struct {
	Table     string            `json:"table"`
	Mark      int64             `json:"mark"`
	Status    watermark.Status  `json:"status"`
	Rows      int64             `json:"rows"`
	Time      time.Time         `json:"time"`
	Variables map[string]string `json:"variables"`
}

const triggerPrefix = "tidemark.trigger."

func followMarks(conn *bus.Conn) (m *marks, err error) {
	m = &marks{byToken: map[string][]shownMark{}}
	m.subscription, err = conn.Core().Subscribe(triggerPrefix+"*.*", m.receive)
	return m, err
}

func (m *marks) close() error { return m.subscription.Unsubscribe() }

func (m *marks) receive(message *nats.Msg) {
	flow, token, _ := strings.Cut(strings.TrimPrefix(message.Subject, triggerPrefix), ".")
	table, _ := url.PathUnescape(token)
	triggers, _ := watermark.Decode(message.Data) // a stranger's message has none
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byToken[flow] == nil && len(m.byToken) >= mostMarkedFlows {
		clear(m.byToken)
	}
	shown := m.byToken[flow]
	for _, t := range last(triggers, shownMarks) {
		variables := map[string]string{}
		for name, value := range t.Variables {
			variables[name] = spell(value)
		}
		shown = append(shown, shownMark{table, t.Number, t.Status, t.Rows, t.Time, variables})
	}
	m.byToken[flow] = last(shown, shownMarks)
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

func spell(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("%.500s", fmt.Sprint(value))
}

// latest has the newest first.
func (m *marks) latest(flow string) []shownMark {
	m.mu.Lock()
	defer m.mu.Unlock()
	shown := slices.Clone(m.byToken[watermark.Token(flow)])
	slices.Reverse(shown)
	return shown
}

func (m *marks) forget(flow string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byToken, watermark.Token(flow))
}
