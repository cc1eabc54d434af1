package jetstream_test

import (
	"slices"
	"testing"

	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func (b *bus) create(config api.StreamConfig) api.Stream {
	return must(b.js.CreateStream(b.t.Context(), config))
}

func TestAStreamIsFoundByTheSubjectsThatItStores(t *testing.T) {
	b := newBus(t)
	b.embedded = true // which must make no stream for a subject that one stores
	b.create(api.StreamConfig{Name: "all", Subjects: []string{"in.>"}, SubjectTransform: &api.SubjectTransformConfig{Destination: "kept.>"}})
	b.create(api.StreamConfig{Name: "part", Subjects: []string{"raw.>"},
		SubjectTransform: &api.SubjectTransformConfig{Source: "raw.*.*", Destination: "by.{{partition(3,1)}}.$2.{{ wildcard(1) }}"}})
	b.publish("in.a", `{"n":1}`)
	b.publish("raw.x.y", `{"n":2}`)
	b.publish("raw.x", `{"n":3}`)
	for path, row := range map[string]string{"kept.in.a": `{"n":1}`, "kept.>": `{"n":1}`, "by.*.y.x": `{"n":2}`, "raw.x": `{"n":3}`} {
		want(t, must(once(b.load(path, nil))), row)
	}
	for path, spelling := range map[string]string{"in.a": "as kept.in.a;", "in.>": "as kept.in.>;", "raw.x.y": "as by.*.y.x;"} {
		_, err := b.plan(operator.Load, "jetstream", optest.Config{Path: path, Options: declared})
		wantError(t, err, "transforms", spelling)
	}
}

func TestCopiesAreReadOnceAndOnlyWhereTheOriginIsNot(t *testing.T) {
	b := newBus(t)
	b.stream("eu", api.StreamConfig{})
	b.publish("eu.a", `{"n":1}`)
	b.publish("eu.b", `{"n":2}`)
	b.publish("eu.a", `{"n":3}`)
	b.awaitCount(b.create(api.StreamConfig{Name: "a_mirror", Mirror: &api.StreamSource{Name: "eu", FilterSubject: "eu.a"}}), 2)
	b.awaitCount(b.create(api.StreamConfig{Name: "both", Subjects: []string{"us.>"}, Sources: []*api.StreamSource{{Name: "eu"}}}), 3)
	b.awaitCount(b.create(api.StreamConfig{Name: "renamed", Sources: []*api.StreamSource{{
		Name: "eu", SubjectTransforms: []api.SubjectTransformConfig{{Source: "eu.b", Destination: "old.eu.b"}},
	}}}), 1)
	b.publish("us.a", `{"n":4}`)
	sorted := func(path string) []string { return slices.Sorted(slices.Values(must(once(b.load(path, declared))))) }
	want(t, sorted("*.*"), numbered(1, 4)...)
	want(t, sorted("old.>"), `{"n":2}`)

	check(b.js.DeleteStream(t.Context(), "eu"))
	want(t, sorted("eu.a"), `{"n":1}`, `{"n":3}`)
	want(t, sorted("eu.b"), `{"n":2}`)
	want(t, sorted("eu.>"), numbered(1, 3)...)
}

func TestTheSequencesThatAMirrorLeavesOutAreNoLoss(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	mirror := b.create(api.StreamConfig{Name: "mirror", Mirror: &api.StreamSource{
		Name: "in", SubjectTransforms: []api.SubjectTransformConfig{{Source: "in.a", Destination: "copy"}},
	}})
	h := b.load("copy", declared)
	must(once(h))
	for i, row := range numbered(1, 2) {
		b.publish("in.b", "x", "x")
		b.publish("in.a", row)
		b.awaitCount(mirror, uint64(i+1))
		want(t, must(once(h)), row)
	}
}

func TestAStreamThatIsMadeUnderARunningSourceIsReadFromItsStart(t *testing.T) {
	b := newBus(t)
	b.create(api.StreamConfig{Name: "eu", Subjects: []string{"in.eu"}})
	h := b.load("in.>", options{"schema": "n int", "start": "new"})
	h.Read()
	b.publish("in.eu", `{"n":1}`)
	want(t, read(h, 1), `{"n":1}`)
	b.create(api.StreamConfig{Name: "us", Subjects: []string{"in.us"}})
	b.publish("in.us", numbered(2, 3)...)
	want(t, must(follow(t, h, `{"n":3}`)), numbered(2, 3)...)
	b.publish("in.eu", `{"n":4}`)
	want(t, read(h, 1), `{"n":4}`)

	h.Crash()
	b.create(api.StreamConfig{Name: "asia", Subjects: []string{"in.asia"}, MaxMsgs: 1})
	b.publish("in.asia", numbered(5, 6)...)
	_, err := once(h)
	wantLoss(t, err, "stream asia", "sequences 1 to 1")
}

func TestACopyIsNotReadInPlaceOfAStreamThatWasDeleted(t *testing.T) {
	b := newBus(t)
	b.create(api.StreamConfig{Name: "eu", Subjects: []string{"in.eu"}})
	b.create(api.StreamConfig{Name: "us", Subjects: []string{"in.us"}})
	b.publish("in.eu", numbered(1, 2)...)
	b.awaitCount(b.create(api.StreamConfig{Name: "backup", Mirror: &api.StreamSource{Name: "eu"}}), 2)
	b.awaitCount(b.create(api.StreamConfig{Name: "archive", Sources: []*api.StreamSource{{Name: "backup", FilterSubject: "in.eu"}}}), 2)
	h := b.load("in.>", options{"schema": "n int", "failOnDataLoss": "false"})
	want(t, must(once(h)), numbered(1, 2)...)
	check(b.js.DeleteStream(t.Context(), "eu"))
	for _, row := range numbered(3, 4) {
		b.publish("in.us", row)
		want(t, must(once(h)), row)
	}
}
