package jetstream_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestFootprints(t *testing.T) {
	for _, c := range []struct {
		verb       operator.Verb
		name, path string
		options    operator.Options
		want       operator.Footprint
	}{
		{operator.Load, "jetstream", "a.x, b, a.*", operator.Options{"consumer": "c"}, operator.Footprint{Subjects: []string{"b", "a.*"}, Consumer: "c"}},
		{operator.Load, "nats", "a.*, *.b", nil, operator.Footprint{Subjects: []string{"a.*", "*.b"}}},
		{operator.Save, "jetstream", " a,b ", nil, operator.Footprint{Subjects: []string{"a,b"}}},
		{operator.Save, "nats", "a", operator.Options{"url": ""}, operator.Footprint{Subjects: []string{"a"}, NATSServers: "nats://127.0.0.1:4222"}},
		{operator.Load, "kv", "b", operator.Options{"url": "x,y"}, operator.Footprint{Bucket: "b", NATSServers: "x,y"}},
		{operator.Save, "kv", "b", nil, operator.Footprint{Bucket: "b"}},
	} {
		c.want.FileOptions = []string{"creds"}
		got := spec(c.verb, c.name).Footprint(&operator.Node{Verb: c.verb, Path: c.path, Options: c.options})
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s %s.`%s` touches %+v, want %+v", c.verb, c.name, c.path, got, c.want)
		}
	}
}

func TestSubjectsAreDealtOutInTurn(t *testing.T) {
	for _, c := range []struct {
		path    string
		options operator.Options
		n       int
		want    []string
	}{
		{"a, b, c, d, e", nil, 2, []string{"a,c,e", "b,d"}},
		{"a.x,b,a.*", nil, 4, []string{"b", "a.*"}},
		{"a,b", nil, 1, nil},
		{"a,b", nil, 0, nil},
		{"a.>", nil, 4, nil},
		{"a,b", operator.Options{"bounded": "true"}, 2, nil},
		{"a,b", operator.Options{"consumer": "c"}, 2, nil},
	} {
		got := spec(operator.Load, "jetstream").Split(&operator.Node{Path: c.path, Options: c.options}, c.n)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s %v in %d: %q, want %q", c.path, c.options, c.n, got, c.want)
		}
	}
}

func TestAFlowCannotReadItsOwnOutput(t *testing.T) {
	w := flowtest.New(t)
	script := func(load, save string) string {
		return "load nats.`" + load + "` where schema='s string' as t; save append t as nats.`" + save + "` where subjectCol='s';"
	}
	for load, save := range map[string]string{"a.>": "a.b.c", "x, a.*": "*.b", "a.b": "a.>"} {
		w.Fails(script(load, save), "would read its own output")
	}
	for load, save := range map[string]string{"a.>": "a", "a.*": "a.b.c"} {
		w.Plan(script(load, save))
	}
	w.Plan("load jetstream.`a.b` where schema='s string' and bounded='true' as t; save append t as jetstream.`a.b`;")
}
