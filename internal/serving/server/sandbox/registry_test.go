package sandbox

import (
	"reflect"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
)

// A function that is added to Spec must get a gate too, or this fails.
func TestEveryCallOfAnOperatorIsAdmitted(t *testing.T) {
	box, err := New("alice", t.TempDir(), Grants{})
	if err != nil {
		t.Fatal(err)
	}
	db, err := box.Open(t.Context(), "64MB")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for _, field := range reflect.VisibleFields(reflect.TypeFor[operator.Spec]()) {
		if field.Type.Kind() != reflect.Func || field.Type.NumIn() < 3 { // one without an Env goes by the options alone
			continue
		}
		spec, reached := &operator.Spec{Verb: operator.Load, Name: "added", Path: "a file"}, ""
		reflect.ValueOf(spec).Elem().FieldByIndex(field.Index).Set(reflect.MakeFunc(field.Type, func(arguments []reflect.Value) (results []reflect.Value) {
			reached = arguments[2].Interface().(*operator.Node).Path
			for result := range field.Type.Outs() {
				results = append(results, reflect.Zero(result))
			}
			return results
		}))
		guarded := reflect.ValueOf(*db.Registry(operator.Registry{spec})[0]).FieldByIndex(field.Index)
		for path, want := range map[string]string{"/data": box.Home + "/data", "../data": ""} {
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
