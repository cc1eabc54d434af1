package keyed

import (
	"reflect"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

// The manifest spells out a file's fields, so it must learn of each new one.
func TestTheManifestKeepsEveryStoredFieldOfAFile(t *testing.T) {
	r := new(run)
	file := reflect.ValueOf(&r.file).Elem()
	for i := range file.NumField() {
		if field := file.Type().Field(i); field.IsExported() && field.Tag.Get("msgpack") != "-" {
			file.Field(i).Set(reflect.ValueOf(1000 - i).Convert(field.Type))
		}
	}
	type holder struct {
		Table Table `msgpack:"table,omitempty"`
		Queue Queue `msgpack:"queue,omitempty"`
	}
	want := holder{Table{Changes: runs{r}, Sealed: 1, Snapshot: parts{{end: 7}, {run: r, end: Groups, includes: 1}}}, Queue{Runs: runs{r}}}
	manifest, err := msgpack.Marshal(want)
	must(t, err)
	var got holder
	must(t, decode(manifest, &got))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v: appendRun and decoder.run must know each field", got.Queue.Files()[0], r.file)
	}
}
