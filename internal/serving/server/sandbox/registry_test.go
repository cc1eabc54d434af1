package sandbox

import (
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
)

func open(t *testing.T, grants Grants) *Database {
	t.Helper()
	box, err := New("alice", t.TempDir(), grants)
	if err != nil {
		t.Fatal(err)
	}
	db, err := box.Open(t.Context(), "64MB")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// A function that is added to Spec must get a gate too, or this fails.
func TestEveryCallOfAnOperatorIsAdmitted(t *testing.T) {
	db := open(t, Grants{})
	for _, field := range reflect.VisibleFields(reflect.TypeFor[operator.Spec]()) {
		if field.Type.Kind() != reflect.Func || field.Type.NumIn() < 3 { // one without an Env goes by the options alone
			continue
		}
		spec, reached := &operator.Spec{Verb: operator.Load, Name: "added", Path: "a file", Touches: operator.TouchesFiles}, ""
		reflect.ValueOf(spec).Elem().FieldByIndex(field.Index).Set(reflect.MakeFunc(field.Type, func(arguments []reflect.Value) (results []reflect.Value) {
			reached = arguments[2].Interface().(*operator.Node).Path
			for result := range field.Type.Outs() {
				results = append(results, reflect.Zero(result))
			}
			return results
		}))
		guarded := reflect.ValueOf(*db.Registry(operator.Registry{spec})[0]).FieldByIndex(field.Index)
		for path, want := range map[string]string{"/data": db.sandbox.Home + "/data", "../data": ""} {
			var arguments []reflect.Value
			for parameter := range field.Type.Ins() {
				arguments = append(arguments, reflect.Zero(parameter))
			}
			reached, arguments[2] = "", reflect.ValueOf(&operator.Node{Path: path})
			if guarded.Call(arguments); reached != want {
				t.Errorf("%s of %s got the path %q, want %q", field.Name, path, reached, want)
			}
		}
	}
}

// The connector is made up and connects to nothing: it only notes the node that it is given.
func TestOnlyTheFootprintIsGranted(t *testing.T) {
	db := open(t, Grants{Subjects: []string{"lent.*"}, Buckets: []string{"shared"}, Databases: []string{"db.invalid:3306"}, NATSServers: []string{"bus.invalid"}})
	type footprint = operator.Footprint
	for name, c := range map[string]struct {
		touches *footprint
		path    string
		confine error
		refusal string
	}{
		"undeclared":         {path: "/out", refusal: "must set Touches"},
		"nothing":            {touches: &footprint{}, path: "../no file"},
		"own file":           {touches: &footprint{Files: true}, path: "/out"},
		"file outside":       {touches: &footprint{Files: true}, path: "../out", refusal: "outside your folder"},
		"whole home":         {touches: &footprint{Files: true}, path: "/", refusal: "whole folder"},
		"own file option":    {touches: &footprint{FileOptions: []string{"inside", "absent"}}},
		"option outside":     {touches: &footprint{FileOptions: []string{"outside"}}, refusal: "outside your folder"},
		"granted subjects":   {touches: &footprint{Subjects: []string{"alice.>", "lent.a"}}},
		"another's subject":  {touches: &footprint{Subjects: []string{"alice.a", "bob.a"}}, refusal: "subject bob.a is not yours"},
		"wider than a grant": {touches: &footprint{Subjects: []string{"lent.a.b"}}, refusal: "is not yours"},
		"own bucket":         {touches: &footprint{Bucket: "alice_b"}},
		"granted bucket":     {touches: &footprint{Bucket: "shared"}},
		"another's bucket":   {touches: &footprint{Bucket: "bob_b"}, refusal: "bucket bob_b is not yours"},
		"own consumer":       {touches: &footprint{Consumer: "alice_c"}},
		"another's consumer": {touches: &footprint{Consumer: "bob_c"}, refusal: "starts with alice_"},
		"granted cluster":    {touches: &footprint{NATSServers: "bus.invalid", Subjects: []string{"bob.a"}}},
		"other cluster":      {touches: &footprint{NATSServers: "bus.invalid,other.invalid"}, refusal: "your nats-servers"},
		"granted database":   {touches: &footprint{Database: "mysql://db.invalid/d", DatabasePort: "3306"}},
		"other port":         {touches: &footprint{Database: "postgres://db.invalid/d", DatabasePort: "5432"}, refusal: "your databases"},
		"empty url":          {touches: &footprint{DatabasePort: "3306"}, refusal: "your databases"},
		"one of two":         {touches: &footprint{Bucket: "alice_b", Subjects: []string{"bob.a"}, Files: true}, path: "/out", refusal: "not yours"},
		"stdin":              {touches: &footprint{Stdin: true}, refusal: "no standard input"},
		"stdout":             {touches: &footprint{Stdout: true}, refusal: "no standard output"},
		"its own rule":       {touches: &footprint{}, confine: errors.New("needs a key"), refusal: "needs a key"},
	} {
		var got *operator.Node
		spec := &operator.Spec{
			Verb: operator.Save, Name: "madeUp", Path: "anything",
			Confine: func(*operator.Node) error { return c.confine },
			Write:   func(_ context.Context, _ *operator.Env, node *operator.Node, _ string) error { got = node; return nil },
		}
		want := &operator.Node{Verb: operator.Save, Path: c.path, Options: operator.Options{"inside": "/key", "outside": "../key"}}
		if c.touches != nil {
			spec.Touches = func(*operator.Node) footprint { return *c.touches }
		}
		err := db.Registry(operator.Registry{spec})[0].Write(t.Context(), nil, want, "")
		if c.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), c.refusal) || got != nil {
				t.Errorf("%s: got %v and the node %v, want the refusal %q", name, err, got, c.refusal)
			}
			continue
		}
		if c.touches.Files {
			want.Path = db.sandbox.Home + c.path
		}
		if c.touches.FileOptions != nil {
			want.Options["inside"] = db.sandbox.Home + "/key"
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v and the node %v, want %v", name, err, got, want)
		}
	}
}

type counter struct{ reads int }

func (*counter) Ready() <-chan struct{}                       { return nil }
func (c *counter) Read(context.Context, *operator.Step) error { c.reads++; return nil }

func TestAnyWatchingSourceIsAdmittedBeforeEachRead(t *testing.T) {
	db, inner := open(t, Grants{}), &counter{}
	spec := &operator.Spec{
		Verb: operator.Load, Name: "madeUp", Path: "a folder",
		Touches: func(*operator.Node) operator.Footprint { return operator.Footprint{Files: true, Watches: true} },
		Source:  func(context.Context, *operator.Env, *operator.Node) (operator.Source, error) { return inner, nil },
	}
	source, err := db.Registry(operator.Registry{spec})[0].Source(t.Context(), nil, &operator.Node{Path: "/inbox"})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(source.Read(t.Context(), nil), os.Symlink(t.TempDir(), db.sandbox.Home+"/inbox")); err != nil {
		t.Fatal(err)
	}
	if err := source.Read(t.Context(), nil); err == nil || inner.reads != 1 {
		t.Errorf("with a link that leads outside: %v, after %d reads", err, inner.reads)
	}
}

func TestAPlanKeepsThePathsAsTheyAreWritten(t *testing.T) {
	db := open(t, Grants{})
	spec := &operator.Spec{
		Verb: operator.Load, Name: "madeUp", Path: "a folder",
		Touches: func(*operator.Node) operator.Footprint {
			return operator.Footprint{Files: true, FileOptions: []string{"key"}}
		},
		Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
			node.Output.Name = node.Options["key"]
			return nil
		},
	}
	node := &operator.Node{Path: "/in", Options: operator.Options{"key": "/key"}}
	err := db.Registry(operator.Registry{spec})[0].Plan(t.Context(), nil, node)
	if err != nil || node.Path != "/in" || node.Options["key"] != "/key" || node.Output.Name != db.sandbox.Home+"/key" {
		t.Errorf("got %+v, %v", node, err)
	}
}
