package rowjson_test

import (
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestRareTimesAreISO8601AndAreReadBack(t *testing.T) {
	db := open(t)
	for _, c := range []struct {
		t                 operator.Type
		value, zone, want string
	}{
		{operator.Date, "0001-12-31 (BC)", "UTC", "0000-12-31"},
		{operator.Date, "0044-03-15 (BC)", "UTC", "-0043-03-15"},
		{operator.Date, "0001-01-01", "UTC", "0001-01-01"},
		{operator.Date, "5000000-01-01", "UTC", "+5000000-01-01"},
		{operator.Date, "-infinity", "UTC", "-infinity"},
		{operator.LocalTimestamp, "0001-01-01 (BC) 08:00:00.5", "UTC", "0000-01-01T08:00:00.5"},
		{operator.LocalTimestamp, "10000-01-01", "UTC", "+10000-01-01T00:00:00"},
		{operator.LocalTimestamp, "infinity", "UTC", "infinity"},
		{operator.Timestamp, "0001-01-01 00:00:00+01", "UTC", "0000-12-31T23:00:00Z"},
		{operator.Timestamp, "0001-01-01 00:00:00+00", "Etc/GMT+5", "0000-12-31T19:00:00-05:00"},
		{operator.Timestamp, "20001-06-01 (BC) 00:00:00+00", "Etc/GMT-1", "-20000-06-01T01:00:00+01:00"},
		{operator.Timestamp, "9999-12-31 23:59:59+00", "Asia/Tokyo", "+10000-01-01T08:59:59+09:00"},
		{operator.Timestamp, "infinity", "Asia/Tokyo", "infinity"},
		{operator.Timestamp, "-infinity", "UTC", "-infinity"},
	} {
		zone, _ := time.LoadLocation(c.zone)
		if err := duck.SetZone(t.Context(), db.DB, zone); err != nil {
			t.Fatal(err)
		}
		var text, list string
		var same bool
		query := "select text, list, " + rowjson.Value("text", c.t, "ms") + " is not distinct from v from (select v, " + rowjson.Text("v", c.t, zone) + " as text, " +
			rowjson.Text("[v]", c.t+"[]", zone) + " as list from (select '" + c.value + "'::" + string(c.t) + " as v))"
		if err := db.QueryRowContext(t.Context(), query).Scan(&text, &list, &same); err != nil || text != c.want || list != `["`+c.want+`"]` || !same {
			t.Errorf("%s in %s: got %s and %s, read back: %t, %v", c.value, c.zone, text, list, same, err)
		}
	}
}
