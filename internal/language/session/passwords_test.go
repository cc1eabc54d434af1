package session_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/services"
)

func TestErrorsShowNoPassword(t *testing.T) {
	long := strings.Repeat("hunter2", 60)
	for script, shown := range map[string]string{
		`connect jdbc where password="hunter2" and usr="me" as db;`:                `password="***" and usr="me" as db;` + "\n" + strings.Repeat(" ", 40) + "^",
		`connect jdbc where pasword='hun\'ter2' as db;`:                            `pasword='***' as`,
		"connect jdbc where password =\n '''hunter2''' usr='me' as db;":            `'''***''' usr`,
		`connect jdbc where password=hunter2 and usr="me" as db;`:                  `password=*** and`,
		`connect jdbc where password "` + long + `" as db;`:                        `found "***"`,
		`connect jdbc where password="hunter2 as db;`:                              `never closed`,
		`connect jdbc where password="hun"ter2" as db;`:                            `password="***" as db`,
		`connect jdbc where password=“hunter2” as db;`:                             `typographic`,
		`connect jdbc where url="postgres://me:hun/ter2@h/d" and usr="" as db;`:    `postgres://me:***@h/d`,
		`connect jdbc where url="jdbc:postgresql://h/d?password=hunter2&a=b" usr;`: `?password=***&a=b" usr`,
		`connect jdbc where queryTimeout="nats://hunter2@h" as db;`:                `queryTimeout="nats://***@h": `,
		`connect nats where url="me:hunter2@h:1" and usr="" as n;`:                 `me:***@h:1`,
		"load jetstream.`a` where url='nats://me:hunter2/x@127.0.0.1:1' as t;":     `not of the form`,
		"load csv.`https://me:hunter2@127.0.0.1:1/x` where nope='' as t;":          `https://me:***@127`,
		`set a = "hunter2"; set b = "me:${a}"; oops; set c = "nats://${b}@h";`:     `set a = "***";`,
		"set x = 'hunter2'; include local.`uses.byzer`;":                           `password="${x}"`,
		`set db_pass = "hunter2" where typ="text";`:                                `db_pass = "***" where`,
		`set m = "connect jdbc where password=\"hunter2\" and usr='' as db;"; !m;`: `password=\"***\" and`,
		`set m = '''connect jdbc where password="{0}" as db;'''; !m hunter2; !no;`: `password="{0}" as db;'''; !m ***; !no;`,
		`oops; -- password="hunter2"`:                                              `-- password="***"`,
		`select nope from command a where a.token = b.token as t;`:                 `a.token = b.token`,
		`connect jdbc where password="${env.P}" and usr="" as db;`:                 `password="${env.P}"`,
	} {
		fresh := sessiontest.New(t, session.Config{Registry: services.All()})
		fresh.Write("uses.byzer", `connect jdbc where url="postgres://h/d" and password="${x}" and wrong="" as db;`)
		err := fresh.Run(t.Context(), "s.byzer", script)
		if err == nil || !strings.Contains(err.Error(), shown) || strings.Contains(err.Error(), "ter2") {
			t.Errorf("%s\ngot %v\nwant %s", script, err, shown)
		}
	}
}

func TestAPasswordIsMaskedInTheScriptThatSetIt(t *testing.T) {
	s := sessiontest.New(t, session.Config{Registry: services.All()})
	s.Write("uses.byzer", `connect jdbc where url="postgres://h/d" and password="${x}" as db;`)
	err := s.Run(t.Context(), "s.byzer", "set x = 'hunter2'; include local.`uses.byzer`; select nope from command as t;")
	if err == nil || !strings.Contains(err.Error(), "set x = '***'; include") {
		t.Errorf("got %v", err)
	}
}

func TestPlansAndPrintedLinesShowNoPassword(t *testing.T) {
	var log strings.Builder
	s := sessiontest.New(t, session.Config{Registry: services.All()})
	s.Env.Log = zerolog.New(&log)
	const script = `set x = "hunter2"; connect jdbc where url="postgres://h/d" and password="${x}" as db;
		!println "with ${x}"; select '${x}' as a, 'nats://me:other@h' as b as t; !explain t;`
	if shown := fmt.Sprint(s.Output(script)) + log.String(); strings.Count(shown, "***") != 3 || strings.Contains(shown, "hunter2") {
		t.Errorf("got %s", shown)
	}
}
