package jetstream

import (
	"os"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// maxSpills bounds a backlog at about 8 GB of scratch files.
const maxSpills = 2048

// backlog keeps messages for a reader that may be slow, and spills them to files a step's worth at a time.
type backlog struct {
	ready    chan struct{}
	tempFile func() string

	mutex   sync.Mutex
	spills  []string
	newest  []rowjson.Message
	size    int
	waiting int64
	dropped int
	closed  bool
}

func newBacklog(tempFile func() string) *backlog {
	return &backlog{ready: make(chan struct{}, 1), tempFile: tempFile}
}

func (b *backlog) add(message rowjson.Message) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return
	}
	b.newest, b.size, b.waiting = append(b.newest, message), b.size+len(message.Data)+feed.MessageOverhead, b.waiting+1
	if b.size >= queueBudget {
		if len(b.spills) >= maxSpills || b.spill() != nil {
			b.dropped, b.waiting = b.dropped+len(b.newest), b.waiting-int64(len(b.newest))
		}
		b.newest, b.size = nil, 0
	}
	signal(b.ready)
}

func (b *backlog) spill() error {
	content, err := msgpack.Marshal(b.newest)
	if err != nil {
		return err
	}
	path := b.tempFile()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		_ = os.Remove(path)
		return err
	}
	b.spills = append(b.spills, path)
	return nil
}

// take returns the oldest messages, how many are left, and how many have been dropped in all.
func (b *backlog) take() (messages []rowjson.Message, waiting int64, dropped int, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.spills) == 0 {
		messages, b.newest, b.size = b.newest, nil, 0
	} else {
		var content []byte
		if content, err = os.ReadFile(b.spills[0]); err == nil {
			err = msgpack.Unmarshal(content, &messages)
		}
		_ = os.Remove(b.spills[0])
		b.spills = b.spills[1:]
	}
	b.waiting -= int64(len(messages))
	if b.waiting > 0 {
		signal(b.ready)
	}
	return messages, b.waiting, b.dropped, err
}

// close removes the files, and says how many messages were never taken.
func (b *backlog) close() int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, path := range b.spills {
		_ = os.Remove(path)
	}
	b.closed = true
	return b.waiting
}
