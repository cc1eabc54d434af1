package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/serving/cli"
)

const (
	patience = 60 * time.Second
	twoUsers = "users: {alice: {token: alice-token}, bob: {token: bob-token}}\n"
	// endless runs until it is stopped.
	endless = "select sum(hash(id)) as n from range(1000000000000000) as t;"
)

// site is a tidemark serve in this process.
type site struct {
	t         *testing.T
	folder    string
	url, nats string
	output    transcript
	stop      func()
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func serve(t *testing.T, settings string) *site { return serveIn(t, t.TempDir(), settings) }

func serveIn(t *testing.T, folder, settings string) *site {
	t.Helper()
	s := &site{t: t, folder: folder}
	s.write("settings.yaml", settings)
	ctx, cancel := context.WithCancel(context.Background())
	exit := make(chan int, 1)
	go func() {
		exit <- cli.Run(ctx, []string{"serve", "--http", "127.0.0.1:0", "--listen", "127.0.0.1:0", "--data", folder,
			"--config", filepath.Join(folder, "settings.yaml")}, nil, &s.output, &s.output)
	}()
	s.stop = sync.OnceFunc(func() {
		if cancel(); <-exit != 0 || t.Failed() {
			t.Errorf("the server said:\n%s", &s.output)
		}
	})
	t.Cleanup(s.stop)
	s.url, s.nats = s.printed(`serving at (http://[\d.:]+)`), s.printed(`NATS at (nats://[\d.:]+)`)
	return s
}

// printed waits for the server to print a match, and gives the last one's group.
func (s *site) printed(pattern string) string {
	s.t.Helper()
	var found [][]string
	eventually(s.t, pattern, func() bool {
		found = regexp.MustCompile(pattern).FindAllStringSubmatch(s.output.String(), -1)
		return found != nil
	})
	return found[len(found)-1][1]
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline, tick := time.After(patience), time.Tick(20*time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write puts a file below the server's data folder, and gives its path.
func (s *site) write(name, content string) string {
	path := filepath.Join(s.folder, name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o750))
	must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// command runs another tidemark command against the server's NATS.
func (s *site) command(stdin string, arguments ...string) string {
	s.t.Helper()
	var output transcript
	if cli.Run(s.t.Context(), append(arguments, "--listen", strings.TrimPrefix(s.nats, "nats://"), "--data", s.folder), strings.NewReader(stdin), &output, &output) != 0 {
		s.t.Fatalf("tidemark %v: %s", arguments, &output)
	}
	return output.String()
}

// client is someone with a token.
type client struct {
	*site
	token string
}

func (s *site) as(user string) client { return client{s, user + "-token"} }

type answer struct {
	t      *testing.T
	asked  string
	status int
	body   string
}

func (c client) open(ctx context.Context, method, path, kind, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Header.Set("Content-Type", kind); c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultClient.Do(request)
}

func (c client) send(method, path, kind, body string) answer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	asked, _ := url.QueryUnescape(method + " " + path + " " + body[:min(len(body), 500)])
	response, err := c.open(ctx, method, path, kind, body)
	if err != nil {
		return answer{c.t, asked, 0, err.Error()}
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return answer{c.t, asked, response.StatusCode, strings.TrimSpace(string(content))}
}

func form(pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	return values.Encode()
}

func (c client) do(method, path string, pairs ...string) answer {
	return c.send(method, path+"?"+form(pairs...), "", "")
}

// run sends a script, in which ´ stands for a backquote.
func (c client) run(script string, pairs ...string) answer {
	return c.send("POST", "/run/script", "application/x-www-form-urlencoded", form(append(pairs, "sql", quoted(script))...))
}

func quoted(script string) string { return strings.ReplaceAll(script, "´", "`") }

func (a answer) is(body string) answer {
	a.t.Helper()
	if a.status != http.StatusOK || a.body != body {
		a.t.Errorf("%s\n got: %d %s\nwant: 200 %s", a.asked, a.status, a.body, body)
	}
	return a
}

func (a answer) has(status int, part string) answer {
	a.t.Helper()
	if a.status != status || !strings.Contains(a.body, part) {
		a.t.Errorf("%s\n got: %d %s\nwant: %d with %q", a.asked, a.status, a.body, status, part)
	}
	return a
}

func (a answer) lacks(parts ...string) answer {
	a.t.Helper()
	for _, part := range parts {
		if strings.Contains(a.body, part) {
			a.t.Errorf("%s\ngives away %q: %s", a.asked, part, a.body)
		}
	}
	return a
}

func (a answer) into(value any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), value); err != nil {
		a.t.Fatalf("%s\n got: %d %s", a.asked, a.status, a.body)
	}
}

// start runs a script until it is listed as a job of that name, and gives its answer later.
func (c client) start(script, name string) <-chan answer {
	c.t.Helper()
	ended := make(chan answer, 1)
	go func() { ended <- c.run(script, "jobName", name) }()
	c.until(`"jobName":"`+name+`"`, "/runningjobs")
	return ended
}

// until asks until the answer has a part.
func (c client) until(part, path string, pairs ...string) {
	c.t.Helper()
	eventually(c.t, part+" at "+path, func() bool { return strings.Contains(c.do("GET", path, pairs...).body, part) })
}
