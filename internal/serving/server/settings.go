package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Settings is the server's part of the settings file. docs/serve.md describes it.
type Settings struct {
	Users map[string]User `yaml:"users"`
	Serve struct {
		// Homes holds a folder for each user, and their notebooks.
		Homes         string         `yaml:"homes"`
		CallbackHosts []string       `yaml:"callback-hosts"`
		Everyone      sandbox.Grants `yaml:"everyone"`
		Limits        `yaml:",inline"`
	} `yaml:"serve"`
	// Others has the settings of every command, which are read elsewhere.
	Others map[string]yaml.Node `yaml:",inline"`
}

// User is someone who may sign in.
type User struct {
	Token          string `yaml:"token"`
	Home           string `yaml:"home"`
	sandbox.Grants `yaml:",inline"`
}

// Limits hold for each user. Zero stands for the default.
type Limits struct {
	Jobs      int   `yaml:"max-jobs"`
	Flows     int   `yaml:"max-flows"`
	RequestMB int64 `yaml:"max-request-mb"`
	UploadMB  int64 `yaml:"max-upload-mb"`
	ResultMB  int64 `yaml:"max-result-mb"`
}

func (l Limits) orDefaults() Limits {
	return Limits{cmp.Or(l.Jobs, 8), cmp.Or(l.Flows, 16), cmp.Or(l.RequestMB, 4), cmp.Or(l.UploadMB, 1024), cmp.Or(l.ResultMB, 64)}
}

var (
	userName     = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,31}$`)
	unknownField = regexp.MustCompile(`field (\S+) not found in type .*`)
)

// ReadSettings reads and checks a settings file.
func ReadSettings(file io.Reader) (s Settings, err error) {
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err := decoder.Decode(&s); err != nil && !errors.Is(err, io.EOF) {
		return s, errors.New(unknownField.ReplaceAllString(err.Error(), "there is no setting $1 here; docs/serve.md lists them"))
	}
	if l := s.Serve.Limits; min(int64(l.Jobs), int64(l.Flows), l.RequestMB, l.UploadMB, l.ResultMB) < 0 {
		return s, errors.New("a limit under serve is negative")
	}
	names := slices.Sorted(maps.Keys(s.Users))
	for i, name := range names {
		user := s.Users[name]
		user.Token = operator.Options{"token": user.Token}.Text("token")
		s.Users[name] = user
		if err := s.checkUser(name, names[:i]); err != nil {
			return s, fmt.Errorf("the user %q %w", name, err)
		}
	}
	return s, nil
}

func (s Settings) checkUser(name string, earlier []string) error {
	switch {
	case !userName.MatchString(name) || strings.EqualFold(name, "tidemark"):
		return errors.New("needs another name: up to 32 letters, digits, _ and -, as it starts their subjects")
	case s.Users[name].Token == "":
		return errors.New("has no token; give a long random one, or ${env.NAME} of a variable that is set")
	}
	for _, other := range earlier {
		switch {
		case s.Users[other].Token == s.Users[name].Token:
			return fmt.Errorf("has the token of %s; give each their own", other)
		case strings.EqualFold(name, other) || strings.HasPrefix(name, other+"_"):
			return fmt.Errorf("would share a folder or the names of buckets with %s; rename one of them", other)
		}
	}
	return nil
}
