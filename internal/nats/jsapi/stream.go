package jsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// StreamNames goes by the subjects that streams listen on.
func StreamNames(ctx context.Context, js jetstream.JetStream, subject string) ([]string, error) {
	names, err := Ask(ctx, js, func(ctx context.Context) (names []string, _ error) {
		lister := js.StreamNames(ctx, jetstream.WithStreamListSubject(subject))
		for name := range lister.Name() {
			names = append(names, name)
		}
		return names, lister.Err()
	})
	slices.Sort(names)
	return names, Classify("JetStream", err)
}

// StreamInfo is a stream's settings and state.
func StreamInfo(ctx context.Context, js jetstream.JetStream, name string) (*jetstream.StreamInfo, error) {
	stream, err := Ask(ctx, js, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) })
	if err != nil {
		return nil, Classify("stream "+name, err)
	}
	return stream.CachedInfo(), nil
}

// StreamDetails is a stream's info with its removed sequences, or with the counts of its subjects.
func StreamDetails(ctx context.Context, js jetstream.JetStream, name string, details jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := Ask(ctx, js, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		return stream.Info(ctx, details)
	})
	return info, Classify("stream "+name, err)
}

// NextSequence finds the first message on some subjects after a sequence. It is 0 if there is none.
func NextSequence(ctx context.Context, js jetstream.JetStream, stream string, subjects []string, after uint64) (first uint64, _ error) {
	for _, subject := range subjects {
		next, err := GetMessage(ctx, js, stream, GetRequest{From: after + 1, Next: subject})
		if err != nil {
			return 0, err
		}
		if next != nil && (first == 0 || next.Sequence < first) {
			first = next.Sequence
		}
	}
	return first, nil
}

// GetRequest asks for the last message on a subject, or for the next one from a sequence on.
type GetRequest struct {
	Last string `json:"last_by_subj,omitempty"`
	From uint64 `json:"seq,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
}

// GetMessage asks the stream's leader; the client's own call may get a stale answer from any replica.
// The message is nil if there is none.
func GetMessage(ctx context.Context, js jetstream.JetStream, stream string, request GetRequest) (*jetstream.RawStreamMsg, error) {
	body, _ := json.Marshal(request)
	reply, err := Ask(ctx, js, func(ctx context.Context) (*nats.Msg, error) {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return js.Conn().RequestWithContext(ctx, Subject(js, "STREAM.MSG.GET."+stream), body)
	})
	if err != nil {
		return nil, Classify("stream "+stream, err)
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
		return nil, Classify("stream "+stream, answer.Error)
	}
	message := &answer.Message.RawStreamMsg
	message.Sequence = answer.Message.Seq
	message.Header, _ = nats.DecodeHeadersMsg(answer.Message.Hdrs) // there may be none, or malformed ones
	return message, nil
}

// Identity tells a stream from an earlier one of the same name. On a server before [KeepsCreationTime] it may also change by itself.
func Identity(info *jetstream.StreamInfo) int64 { return info.Created.UnixNano() }

// InCluster says whether a stream has replicas, or could be given some at any moment. Each replica checks
// the last id by itself, and one that has just caught up does not know it, so they would store different things.
func InCluster(info *jetstream.StreamInfo) bool {
	// A lone server with leaf nodes gives its own name as its cluster's.
	return info.Config.Replicas > 1 || info.Cluster != nil && info.Cluster.Name != "" && info.Cluster.Name != info.Cluster.Leader
}

// Transforms spells a source's filter as a transform too, whose destination is empty.
func Transforms(source *jetstream.StreamSource) []jetstream.SubjectTransformConfig {
	transforms := slices.Clone(source.SubjectTransforms)
	if len(transforms) == 0 {
		transforms = append(transforms, jetstream.SubjectTransformConfig{Source: source.FilterSubject})
	}
	for i := range transforms {
		transforms[i].Source = cmp.Or(transforms[i].Source, ">")
	}
	return transforms
}

// SkipsSequences says that a stream is a mirror of some subjects, which keeps the sequences of its origin.
func SkipsSequences(config jetstream.StreamConfig) bool {
	mirror := config.Mirror
	return mirror != nil && slices.ContainsFunc(Transforms(mirror), func(t jetstream.SubjectTransformConfig) bool { return t.Source != ">" })
}
