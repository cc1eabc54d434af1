package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// noStreamError is an outage once a flow runs, since somebody may yet create the stream.
type noStreamError string

func (pattern noStreamError) Error() string {
	if strings.HasPrefix(string(pattern), subject.OwnPrefix) {
		return fmt.Sprintf("no stream holds %s yet; run the flow that writes it first", string(pattern))
	}
	return fmt.Sprintf(`no stream holds the subject %s; create one, or add create="true"`, string(pattern))
}

func (noStreamError) Unwrap() error { return operator.ErrUnreachable }

// streams names the streams that hold some of a subject, making one if there is none and the link may.
func (l link) streams(ctx context.Context, pattern string) ([]string, error) {
	names, err := streamNames(ctx, l.js, pattern)
	if err != nil || len(names) > 0 {
		return names, err
	}
	if !l.embedded && !l.create || strings.HasPrefix(pattern, subject.OwnPrefix) {
		return nil, noStreamError(pattern)
	}
	failure := l.createStream(ctx, pattern)
	if names, err = streamNames(ctx, l.js, pattern); err == nil && len(names) == 0 { // or someone else was quicker
		err = outage("a new stream for "+pattern, failure)
	}
	return names, err
}

// streamNames goes by the subjects that streams listen on.
func streamNames(ctx context.Context, js jetstream.JetStream, subject string) ([]string, error) {
	names, err := insist(ctx, js, func(ctx context.Context) (names []string, _ error) {
		lister := js.StreamNames(ctx, jetstream.WithStreamListSubject(subject))
		for name := range lister.Name() {
			names = append(names, name)
		}
		return names, lister.Err()
	})
	slices.Sort(names)
	return names, outage("JetStream", err)
}

// createStream takes no more than the subject on someone's cluster. On the embedded server it takes all
// that start alike, so that orders.eu today and orders.> tomorrow are one stream.
func (l link) createStream(ctx context.Context, pattern string) error {
	first, _, _ := strings.Cut(pattern, ".")
	if l.embedded && !subject.HasWildcard(first) {
		config := jetstream.StreamConfig{Name: streamName(first), Subjects: []string{first, first + ".>"}}
		const subjectsOverlap = 10065
		_, err := l.js.CreateStream(ctx, config)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != subjectsOverlap && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return err
		}
	}
	name := narrowStreamName(pattern)
	return WithReplicas(l.js, l.replicas, func(replicas int) error {
		_, err := l.js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{pattern}, Replicas: replicas, AllowAtomicPublish: true})
		return err
	})
}

func streamName(token string) string {
	name := watermark.Token(token)
	return strings.ToValidUTF8(name[:min(len(name), 100)], "")
}

// EnsureStream makes a stream for a subject as a script would, if none holds it.
func EnsureStream(ctx context.Context, c Connection, subject string, create bool) error {
	_, err := linkTo(c, c.Embedded(), create).streams(ctx, subject)
	return err
}

func streamInfo(ctx context.Context, js jetstream.JetStream, name string) (*jetstream.StreamInfo, error) {
	stream, err := insist(ctx, js, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) })
	if err != nil {
		return nil, outage("stream "+name, err)
	}
	return stream.CachedInfo(), nil
}

// streamDetails is a stream's info with its removed sequences, or with the counts of its subjects.
func streamDetails(ctx context.Context, js jetstream.JetStream, name string, details jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := insist(ctx, js, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		return stream.Info(ctx, details)
	})
	return info, outage("stream "+name, err)
}

// nextSequence finds the first message on some subjects after a sequence. It is 0 if there is none.
func nextSequence(ctx context.Context, js jetstream.JetStream, stream string, subjects []string, after uint64) (first uint64, _ error) {
	for _, subject := range subjects {
		next, err := getMessage(ctx, js, stream, getRequest{From: after + 1, Next: subject})
		if err != nil {
			return 0, err
		}
		if next != nil && (first == 0 || next.Sequence < first) {
			first = next.Sequence
		}
	}
	return first, nil
}

// getRequest asks for the last message on a subject, or for the next one from a sequence on.
type getRequest struct {
	Last string `json:"last_by_subj,omitempty"`
	From uint64 `json:"seq,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
}

// getMessage asks the stream's leader; the client's own call may get a stale answer from any replica.
// The message is nil if there is none.
func getMessage(ctx context.Context, js jetstream.JetStream, stream string, request getRequest) (*jetstream.RawStreamMsg, error) {
	body, _ := json.Marshal(request)
	reply, err := insist(ctx, js, func(ctx context.Context) (*nats.Msg, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return js.Conn().RequestWithContext(ctx, apiSubject(js, "STREAM.MSG.GET."+stream), body)
	})
	if err != nil {
		return nil, outage("stream "+stream, err)
	}
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			jetstream.RawStreamMsg
			Seq  uint64
			Hdrs []byte
		}
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return nil, err
	}
	if answer.Error != nil {
		if errors.Is(answer.Error, jetstream.ErrMsgNotFound) {
			return nil, nil
		}
		return nil, outage("stream "+stream, answer.Error)
	}
	message := &answer.Message.RawStreamMsg
	message.Sequence = answer.Message.Seq
	message.Header, _ = nats.DecodeHeadersMsg(answer.Message.Hdrs) // none, or a stranger's
	return message, nil
}

func apiSubject(js jetstream.JetStream, call string) string {
	switch options := js.Options(); {
	case options.Domain != "":
		return "$JS." + options.Domain + ".API." + call
	case options.APIPrefix != "":
		return strings.TrimSuffix(options.APIPrefix, ".") + "." + call
	}
	return jetstream.DefaultAPIPrefix + call
}

// narrowStreamName names a stream that is made for one subject alone.
func narrowStreamName(subject string) string {
	first, _, _ := strings.Cut(subject, ".")
	return fmt.Sprintf("%s_%08x", streamName(first), crc32.ChecksumIEEE([]byte(subject)))
}
