package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// cutShort runs a cell, and gives the id of the table that it shows in part.
func (c client) cutShort(script string) string {
	c.t.Helper()
	shown := c.send("POST", "/api/run", "application/x-www-form-urlencoded", form("sql", quoted(script)))
	id := regexp.MustCompile(`"result":"(\w+)"`).FindStringSubmatch(shown.body)
	if id == nil {
		c.t.Fatalf("no table was cut short: %.300s", shown.body)
	}
	return id[1]
}

func TestResultHasAllRowsAndSavesNothingAgain(t *testing.T) {
	s := serve(t, twoUsers)
	alice := s.as("alice")
	const many = `set timeZone = "Asia/Tokyo"; select id as n, timestamp '2026-01-01 09:00:00' as at from range(60000) r(id) as t;`
	for name, script := range map[string]string{
		"query":   many + "save append t as json.´query´; select * from t as out;",
		"console": many + "save append t as console.´´; save append t as json.´console´;",
		"flow": many + `run t as AddWaterMark.´´ as m; save append m as json.´flow´ where name="stored";
			save append m as console.´´ where trigger="stored";`,
	} {
		id := alice.cutShort(script)
		alice.run("select 1 as other as t; select * from t as out;")
		var rows [][]string
		for line := range strings.Lines(alice.do("GET", "/api/result", "id", id).lacks(`"error"`).body) {
			var e struct{ Rows [][]string }
			must(t, json.Unmarshal([]byte(line), &e))
			rows = append(rows, e.Rows...)
		}
		if len(rows) != 60000 {
			t.Fatalf("%s: got %d rows", name, len(rows))
		}
		for i, row := range rows {
			if row[0] != fmt.Sprint(i) || row[1] != "2026-01-01T09:00:00+09:00" {
				t.Fatalf("%s: row %d is %q", name, i, row)
			}
		}
		alice.run("load json.´" + name + "´ as saved; select count(*) as n from saved as out;").is(`[{"n":60000}]`)
		s.as("bob").do("GET", "/api/result", "id", id).has(http.StatusOK, "run its cell again").lacks("rows")
	}
}

func TestAnswerSaysThatItIsCutShort(t *testing.T) {
	alice := serve(t, twoUsers).as("alice")
	for rows, want := range map[int]string{2: "", 3: "true"} {
		script := fmt.Sprintf("select * from range(%d) as t;", rows)
		response, err := alice.open(t.Context(), "GET", "/run/script?"+form("sql", script, "outputSize", "2"), "", "")
		must(t, err)
		must(t, response.Body.Close())
		inBody := strings.Contains(alice.run(script, "outputSize", "2", "includeSchema", "true").body, `"truncated":true`)
		if got := response.Header.Get("Tidemark-Truncated"); got != want || inBody != (want != "") {
			t.Errorf("%d rows: the header is %q, and the body says %v", rows, got, inBody)
		}
	}
}

func TestJobsAreListedWithoutPasswords(t *testing.T) {
	alice := serve(t, twoUsers).as("alice")
	ended := alice.start(`set password = "hunter2"; select sum(id) from range(1000000000000) r(id) as t;`, "slow")
	alice.do("GET", "/runningjobs").has(http.StatusOK, `set password = \"***\"`)
	alice.do("GET", "/killjob", "jobName", "slow")
	<-ended
}
