package rowjson_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

// source emits the messages that it was last given.
type source struct {
	decoder  *rowjson.Decoder
	messages []rowjson.Message
	harness  *optest.Harness
}

func (*source) Ready() <-chan struct{} {
	ready := make(chan struct{})
	close(ready)
	return ready
}

func (s *source) Read(ctx context.Context, step *operator.Step) error {
	return s.decoder.Emit(ctx, step, s.messages)
}

func newSource(t testing.TB, options map[string]string, strict bool) *source {
	return newSourceWith(t, optest.Config{Options: options, Strict: strict})
}

func newSourceWith(t testing.TB, config optest.Config) *source {
	s := &source{}
	s.harness = optest.New(t, &operator.Spec{
		Verb: operator.Load, Name: "messages", Options: []operator.Option{rowjson.Schema, rowjson.ValueFormat, rowjson.EpochUnit},
		Plan: func(ctx context.Context, env *operator.Env, node *operator.Node) error {
			return rowjson.Plan(ctx, env, node, nil)
		},
		Source: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Source, error) {
			s.decoder = rowjson.NewDecoder(node, false)
			return s, nil
		},
	}, config)
	return s
}

func (s *source) read(payloads ...string) (optest.Output, error) {
	s.messages = nil
	for i, payload := range payloads {
		s.messages = append(s.messages, rowjson.Message{Data: []byte(payload), Place: "in.\x01\xff", Position: int64(i + 1)})
	}
	return s.harness.Try(optest.Input{Wait: true})
}

type messageCase struct{ payload, rows, reason string }

// checkMessages gives a new decoder each message alone, and then all in one batch.
func checkMessages(t *testing.T, s *source, cases []messageCase) {
	t.Helper()
	for _, batch := range append(slices.Collect(slices.Chunk(cases, 1)), cases) {
		var payloads, wantRejects, gotRejects []string
		wantRows := ""
		for i, c := range batch {
			payloads, wantRows = append(payloads, c.payload), wantRows+c.rows
			if c.reason != "" {
				wantRejects = append(wantRejects, fmt.Sprintf("%s %d %q", c.reason, i+1, c.payload))
			}
		}
		s.harness.Crash()
		out, err := s.read(payloads...)
		for _, r := range out.Rejects {
			gotRejects = append(gotRejects, fmt.Sprintf("%s %d %q", r.Reason, r.Origin.Sequence, r.Payload))
		}
		gotRows := strings.NewReplacer(`{"n":`, "", "}", "").Replace(strings.Join(out.Rows, ""))
		if err != nil || gotRows != wantRows || !slices.Equal(gotRejects, wantRejects) {
			t.Errorf("%.80q: got rows %q and rejects %.80q, %v", payloads, gotRows, gotRejects, err)
		}
	}
}

func TestMessagesOfJSON(t *testing.T) {
	checkMessages(t, newSource(t, map[string]string{"schema": "n int"}, false), []messageCase{
		{`{"n": 1}`, "1", ""},
		{"\uFEFF{\"n\": 1}\r\n\r\n{\"N\": 2}\r\n", "12", ""},
		{"{\"n\": 1}\r{\"n\": 2}", "12", ""},
		{"{\n  \"x\": {\"y\": \"}\\\"\"}\n  , \"n\": 3\n}\n{\n\"n\": 4}", "34", ""},
		{` [ {"n": 5} ,` + "\n" + `{"n": 6} ] `, "56", ""},
		{`[]`, "", ""},
		{`{"n": 0.1e1}`, "1", ""},
		{`{"n": 7, "long": "` + strings.Repeat("x", 9<<20) + `"}`, "7", ""},
		{`{"n": 8, "deep": ` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + `}`, "8", ""},
		{"{\"n\": 1}\n{\"n\": 1.5}", "", "type"},
		{`[{"n": 1}, {"n": "x"}]`, "", "type"},
		{"{\"n\": 1}\n{\"n\" 2}", "", "decode"},
		{`{"n": 1`, "", "decode"},
		{`{"n": 1},{"n": 2}`, "", "decode"},
		{`[{"n": 1}, 2]`, "", "decode"},
		{"{\"s\": \"a\nb\"}", "", "decode"},
		{"{\"s\": \"\x01\"}", "", "decode"},
		{"{\"s\": \"\xff\"}", "", "decode"},
		{`5`, "", "decode"},
		{``, "", "decode"},
		{`{"n": 9}`, "9", ""},
	})
}

func TestMessagesOfMsgpack(t *testing.T) {
	pack := func(value any) string {
		data, _ := msgpack.Marshal(value)
		return string(data)
	}
	row := func(n any) map[string]any { return map[string]any{"n": n} }
	checkMessages(t, newSource(t, map[string]string{"schema": "n int", "valueFormat": "msgpack"}, false), []messageCase{
		{pack(row(1)) + pack(row(2.0)), "12", ""},
		{pack([]any{row(3), row(uint64(4))}), "34", ""},
		{pack(row(1.5)), "", "type"},
		{pack(row(1))[:2], "", "decode"},
		{pack([]int{1}), "", "decode"},
		{`{"n": 1}`, "", "decode"},
		{"\x81\xa1n\xdb\xff\xff\xff\xff", "", "decode"},
		{"\x81\xa1n\xc9\xff\xff\xff\xff\xff", "", "decode"},
		{strings.Repeat("\x91", 100_000), "", "decode"},
	})
}

func TestUnknownFieldsAreCounted(t *testing.T) {
	s := newSource(t, map[string]string{"schema": "rowid int"}, false)
	for _, key := range []string{"rowid", "rowid", "ROWID"} {
		out, err := s.read(`{"`+key+`": 1, "a": 1}`, `{"a": 1, "b": 1}`)
		if want := map[string]int64{"a": 2, "b": 1}; err != nil || !maps.Equal(out.Report.UnknownFields, want) || out.Rows[0] != `{"rowid":1}` {
			t.Errorf("got %q, %v, %v", out.Rows, out.Report.UnknownFields, err)
		}
	}
}

func TestAStrictSourceStopsAtTheFirstBadMessage(t *testing.T) {
	_, err := newSource(t, map[string]string{"schema": "n int"}, true).read(`{"n": 1}`, `{"n": 1.5}`, `{`)
	if !operator.IsFatal(err) || !strings.Contains(err.Error(), "`1.5` does not fit int") {
		t.Errorf("got %v", err)
	}
}

func FuzzAMessageNeverHarmsItsNeighbours(f *testing.F) {
	f.Add(`[{"n": 1, "s": {"A": ["\u0000"]}}, {}]`, false)
	f.Add("{\"n\":1}\n{\"n\":\"\\\"\"}", false)
	f.Add("\x82\xa1n\x01\xa1s\x81\xa1a\x91\xc4\x01x", true)
	f.Fuzz(func(t *testing.T, payload string, packed bool) {
		format, good := "json", `{"n":7}`
		if packed {
			format, good = "msgpack", "\x81\xa1n\x07"
		}
		out, err := newSource(t, map[string]string{"schema": "n int, s struct<a:array<string>>", "valueFormat": format}, false).read(good, payload, good)
		const row = `{"n":7,"s":null}`
		if n := len(out.Rows); err != nil || n < 2 || out.Rows[0] != row || out.Rows[n-1] != row || len(out.Rejects) > 0 && n > 2 {
			t.Fatalf("got %q, %d rejects, %v", out.Rows, len(out.Rejects), err)
		}
	})
}
