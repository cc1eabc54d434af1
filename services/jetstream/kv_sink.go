package jetstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// putHeaders is the room for the expected revision.
const putHeaders = 72

var dottedKey = regexp.MustCompile(`^[^.]+(\.[^.]+)*$`)

// bucketRenderer checks a save to a bucket. Its address is the key's columns as a JSON array of texts.
func bucketRenderer(env *operator.Env, node *operator.Node) (*renderer, error) {
	if err := checkBucket(node); err != nil {
		return nil, err
	}
	var texts []string
	for _, name := range node.Options.List("keyCol") {
		column, err := node.Inputs[0].Column(name)
		if err != nil {
			return nil, &operator.OptionError{Name: "keyCol", Err: err}
		}
		value := operator.Ident(column.Name)
		if node.Inputs[0].Changing && (column.Type == operator.Double || column.Type == operator.Float) {
			value = fmt.Sprintf("(case when %s = 0 then abs(%[1]s) else %[1]s end)", value) // to the table, -0.0 and 0.0 are one key
		}
		texts = append(texts, rowjson.Text(value, column.Type, env.Zone))
	}
	if len(texts) == 0 {
		return nil, operator.BadOption("keyCol", "keyCol must name a column")
	}
	tooLong := fmt.Errorf("the key is longer than %d bytes once it is escaped", subject.MaxLength)
	table := node.Inputs[0]
	object := rowjson.Object(table.Schema, env.Zone)
	if table.Changing {
		object = fmt.Sprintf("case when %s > 0 then %s else '' end", operator.WeightColumn, object)
	}
	return &renderer{
		object: object, deletes: table.Changing || table.Upserts, packer: packer{perMessage: 1},
		// Once a key is written, its older rows count as overtaken. All are rendered, so that
		// what is rejected does not depend on how the rows were batched.
		newestFirst: true,
		address:     "json_array(" + strings.Join(texts, ", ") + ")::varchar",
		subject: func(address *string) (string, error) {
			var parts []*string
			err := json.Unmarshal([]byte(*address), &parts)
			key := spellKey(parts)
			if len(key) > subject.MaxLength {
				return "", tooLong
			}
			return keySubject(node.Path, key), err
		},
	}, nil
}

func keySubject(bucket, key string) string { return "$KV." + bucket + "." + key }

// spellKey spells any texts as a key, and different ones differently. A byte that a key cannot hold
// becomes =XX; NULL is =null, and the empty text is =. Dots join the parts.
func spellKey(parts []*string) string {
	spelled := make([]string, len(parts))
	for i, part := range parts {
		switch {
		case part == nil:
			spelled[i] = "=null"
		case *part == "":
			spelled[i] = "="
		default:
			spelled[i] = escapeKey(*part, len(parts) == 1 && dottedKey.MatchString(*part))
		}
	}
	return strings.Join(spelled, ".")
}

func escapeKey(text string, keepDots bool) string {
	var key []byte
	for _, c := range []byte(text) {
		if letter := c | 0x20; 'a' <= letter && letter <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '/' || c == '.' && keepDots {
			key = append(key, c)
		} else {
			key = fmt.Appendf(key, "=%02X", c)
		}
	}
	return string(key)
}

func planBucketSave(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if _, err := bucketRenderer(env, node); err != nil || env.DryRun || node.Previous != nil {
		return err
	}
	return checkSink(ctx, env, node, func(l link) error {
		_, err := l.bucket(ctx, node.Path)
		return err
	})
}

type bucketSink struct {
	link
	*renderer
	env   *operator.Env
	name  string
	inbox publish.Inbox
	// prepared is the bucket as the last intent found it.
	prepared *jetstream.StreamInfo
	// revisions has those that the sink gave to keys lately. A put that expects the right one is spared a refusal.
	revisions map[string]uint64
}

// maxRevisions bounds the keys whose revisions are remembered.
const maxRevisions = 1 << 14

func newBucketSink(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	s := &bucketSink{env: env, name: node.Path, revisions: map[string]uint64{}}
	if s.renderer, err = bucketRenderer(env, node); err != nil {
		return nil, err
	}
	s.link, err = connect(ctx, env, node)
	s.inbox.JS = s.JS
	return s, err
}

func (s *bucketSink) Close() error {
	s.inbox.Close()
	return s.link.Close()
}

func (s *bucketSink) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	info, err := jsapi.StreamInfo(ctx, s.JS, "KV_"+s.name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return info, err
	}
	if _, err := s.bucket(ctx, s.name); err != nil {
		return nil, err
	}
	return jsapi.StreamInfo(ctx, s.JS, "KV_"+s.name)
}

func (s *bucketSink) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if step.In[0].Count == 0 {
		return operator.Intent{}, nil
	}
	// It asks each time: what others have written up to now is older than the rows, and must not pass for newer.
	info, err := s.info(ctx)
	if err != nil {
		return operator.Intent{}, err
	}
	s.prepared = info
	room, err := publish.RoomIn(s.JS.Conn(), info.Config, keySubject(s.name, "k"), putHeaders)
	if err != nil {
		return operator.Intent{}, err
	}
	intent, _, err := s.render(ctx, step, outbox.HeaderFor(info), room)
	return intent, err
}

// Publish writes or deletes each key unless it has been written since the intent was made: by an earlier try,
// or by someone with a newer value. So a repeat, however late, cannot bring an old value back.
func (s *bucketSink) Publish(ctx context.Context, intent operator.Intent) error {
	puts, err := outbox.Open(intent)
	if err != nil {
		return err
	}
	defer func() { _ = puts.Close() }()
	info := s.prepared
	if info == nil || intent.Repeated {
		if info, err = s.info(ctx); err != nil {
			return err
		}
	}
	base, redirected := puts.BaseIn(info), puts.Stream != info.Config.Name
	if redirected { // by an edit. What this bucket holds is older than the rows.
		base = info.State.LastSeq
	}
	for {
		window, err := puts.Fill(nil, publish.WindowMessages)
		if err != nil || len(window) == 0 {
			return err
		}
		met := map[string]bool{}
		window = slices.DeleteFunc(window, func(put *nats.Msg) (older bool) {
			older, met[put.Subject] = met[put.Subject], true
			if redirected {
				put.Subject = keySubject(s.name, strings.SplitN(put.Subject, ".", 3)[2])
			}
			if s.JS.Options().Domain != "" { // a bucket's own subjects do not cross into another domain
				put.Subject = jsapi.Subject(s.JS, put.Subject)
			}
			revision := s.revisions[put.Subject]
			if revision > base { // it is this intent's, or of a bucket that has been replaced
				revision = 0
			}
			put.Header = nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(revision, 10)}}
			if len(put.Data) == 0 { // the marker has a revision, and so keeps a late put out as a value does
				put.Header.Set("KV-Operation", "DEL")
			}
			return older
		})
		for len(window) > 0 {
			if window, err = s.put(ctx, window, base); err != nil {
				return publish.Classify(s.JS.Conn(), "bucket "+s.name, err)
			}
		}
		if err := s.env.CrashPoint("kv window sent"); err != nil {
			return err
		}
	}
}

// put returns the puts to try again, each expecting the revision that its refusal named.
func (s *bucketSink) put(ctx context.Context, window []*nats.Msg, base uint64) (again []*nats.Msg, refusal error) {
	err := s.inbox.Exchange(ctx, "KV_"+s.name, window, func(int) bool { return true }, func(a publish.Ack) bool {
		if a.Error == nil {
			if len(s.revisions) == maxRevisions {
				clear(s.revisions)
			}
			s.revisions[window[a.Index].Subject] = a.Sequence
			return true
		}
		if !publish.IsConflict(a.Error) {
			refusal = a.Error
			return false
		}
		var revision uint64 // a write in flight has none yet, and 0 finds out again
		_, _ = fmt.Sscanf(a.Error.Description, "wrong last sequence: %d", &revision)
		if revision <= base {
			window[a.Index].Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(revision, 10))
			again = append(again, window[a.Index])
		}
		return true
	})
	return again, cmp.Or(err, refusal)
}
