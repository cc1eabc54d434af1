package secret_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/secret"
)

var urls = map[string]string{
	"nats://me:hunter2@host:4222":                    "nats://me:*@host:4222",
	"nats://hunter2@host":                            "nats://*@host",
	"tls://a:hunter2@one:1, tls://b:hunter,2@two:2":  "tls://a:*@one:1, tls://b:*@two:2",
	"me:hunter2@host:4222":                           "me:*@host:4222",
	"postgres://me:hun/t@er#2?@host/db?user=a@b":     "postgres://me:*@host/db?user=a@b",
	"postgres://me:hun&te=r2@[::1]:5/db":             "postgres://me:*@[::1]:5/db",
	"jdbc:postgresql://h:1/db?password=hun@ter&a=b":  "jdbc:postgresql://h:1/db?password=*&a=b",
	"postgres://h/db?a=b&sslpassword=x&auth_token=y": "postgres://h/db?a=b&sslpassword=*&auth_token=*",
	"nats://me:${env.P}2@host":                       "nats://me:*@host",

	"postgres://me@host:5432/db?user=a@b": "",
	"https://host:8080/people/@me":        "",
	"nats://me:${env.P}@host":             "",
	"nats://${env.TOKEN}@host":            "",
	"${env.URL}":                          "",
}

func TestOnlyTheSecretOfAURLIsWithheld(t *testing.T) {
	for url, want := range urls {
		if want == "" {
			want = url
		}
		if got := secret.Withhold("url", url); got != strings.ReplaceAll(want, "*", secret.Withheld) {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for want, names := range map[bool]string{true: "password PASSWD pasword db_pass dbPass pw clientSecret api_key token", false: "bypass tokenCol keyCol passes user creds"} {
		for name := range strings.FieldsSeq(names) {
			if secret.IsName(name) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
}

func TestStarsDoNotGiveAPasswordAway(t *testing.T) {
	var known secret.Known
	known.AddOption("password", "postgres")
	known.AddOption("url", "nats://me:hunter2@host")
	const want = `*** is wrong for "postgres", unlike hunter22`
	if got := known.Mask(`hunter2 is wrong for "postgres", unlike hunter22`, `user="postgres"`); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzWithhold(f *testing.F) {
	for url := range urls {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, spans := range [][]secret.Span{secret.InOption("url", text), secret.InText(text)} {
			done := 0
			for _, s := range spans {
				if s.Start < done || s.End < s.Start || s.End > len(text) {
					t.Fatalf("the spans %v are out of order", spans)
				}
				done = s.End
			}
		}
	})
}
