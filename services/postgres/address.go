package postgres

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/pkg/operator"
)

const connectTimeout = 10 * time.Second

// jdbcParameters has libpq's name for each parameter of the Java driver that has another.
var jdbcParameters = map[string]string{
	"currentSchema": "search_path", "ApplicationName": "application_name", "connectTimeout": "connect_timeout",
	"channelBinding": "channel_binding",
}

// sharedParameters mean the same to both. The Java driver's others tune that driver alone.
var sharedParameters = []string{"user", "password", "options", "sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword"}

// configure reads the options that say where the server is. No error quotes the url, which may hold a password.
func configure(options operator.Options) (*pgconn.Config, error) {
	text, isJDBC := strings.CutPrefix(strings.TrimSpace(options.Text("url")), "jdbc:")
	if !strings.HasPrefix(text, "postgresql://") && !strings.HasPrefix(text, "postgres://") {
		return nil, operator.BadOption("url", "jdbc reaches PostgreSQL only: the url must begin with jdbc:postgresql:// or postgres://")
	}
	address, err := url.Parse(text)
	var parameters url.Values
	if err == nil {
		parameters, err = url.ParseQuery(address.RawQuery)
	}
	// A password with a bare / ? or # ends the host early, and would be shown as the name of something else.
	if err != nil || address.Fragment != "" || address.User == nil && hasStrayAt(address) {
		return nil, operator.BadOption("url", `the url is not of the form jdbc:postgresql://host:5432/name; `+
			`if it holds a password, give that as password="${env.NAME}"`)
	}
	if isJDBC {
		parameters = fromJDBC(parameters)
	}
	inURL, _ := address.User.Password()
	password := cmp.Or(options.Text("password"), parameters.Get("password"), inURL)
	if user := cmp.Or(options.Text("user"), parameters.Get("user"), address.User.Username()); user != "" {
		parameters.Set("user", user)
	}
	parameters.Del("password")
	address.User, address.RawQuery = nil, strings.ReplaceAll(parameters.Encode(), "+", "%20")

	config, err := pgconn.ParseConfig(address.String())
	if err != nil {
		_, why, _ := strings.Cut(err.Error(), "`: ")
		return nil, operator.BadOption("url", "the url cannot be used: %s", why)
	}
	config.Password = cmp.Or(password, config.Password)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "tidemark")
	return config, nil
}

// hasStrayAt looks for an @ that is in no parameter's value.
func hasStrayAt(address *url.URL) bool {
	firstName, _, _ := strings.Cut(address.RawQuery, "=")
	return strings.Contains(address.EscapedPath()+firstName, "@")
}

func fromJDBC(given url.Values) url.Values {
	parameters := url.Values{}
	if given.Has("ssl") && given.Get("ssl") != "false" {
		parameters.Set("sslmode", "verify-full")
	}
	for name, values := range given {
		if slices.Contains(sharedParameters, name) {
			parameters[name] = values
		} else if ours, ok := jdbcParameters[name]; ok {
			parameters[ours] = values
		}
	}
	return parameters
}

// confinedParameters name no file of this machine, and no other host.
var confinedParameters = []string{
	"user", "password", "options", "ssl", "sslmode", "currentSchema", "search_path", "ApplicationName", "application_name",
	"connectTimeout", "connect_timeout", "channelBinding", "channel_binding",
}

// confine keeps the driver from the files and the passwords of the machine that serves.
func confine(node *operator.Node) error {
	address, err := url.Parse(strings.TrimPrefix(strings.TrimSpace(node.Options.Text("url")), "jdbc:"))
	if err != nil { // the cause would quote the password
		return operator.BadOption("url", "the url is malformed")
	}
	parameters := address.Query()
	for name := range parameters {
		if !slices.Contains(confinedParameters, name) {
			return operator.BadOption("url", "the parameter %s is off on this server; %s", name, operator.Suggest(name, confinedParameters))
		}
	}
	// Without one the driver would use the server's own, from PGPASSWORD or ~/.pgpass.
	if inURL, _ := address.User.Password(); cmp.Or(node.Options.Text("password"), parameters.Get("password"), inURL) == "" {
		return errors.New(`on this server a database needs password="…"`)
	}
	return nil
}

var (
	// switchOrWord matches one item of libpq's options: -c name=value, --name=value, or any other word.
	switchOrWord = regexp.MustCompile(`(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)|(?:\\.|\S)+`)
	backslashed  = regexp.MustCompile(`\\(.)`)
)

// takeSettings removes the server's settings from a connection's startup parameters, and returns statements that
// make them for one transaction. A pooler refuses such parameters or drops them, and a search_path
// that is dropped leads to another table.
func takeSettings(parameters map[string]string) (statements string) {
	settings := map[string]string{}
	var others []string
	for _, match := range switchOrWord.FindAllStringSubmatch(parameters["options"], -1) {
		if match[1] == "" {
			others = append(others, match[0]) // some hosts route connections by these
		} else {
			settings[strings.ToLower(strings.ReplaceAll(match[1], "-", "_"))] = backslashed.ReplaceAllString(match[2], "$1")
		}
	}
	delete(parameters, "options")
	for name, value := range parameters {
		if name != "application_name" {
			settings[strings.ToLower(name)] = value
			delete(parameters, name)
		}
	}
	if others != nil {
		parameters["options"] = strings.Join(others, " ")
	}
	// The transaction has begun by then, so its default would come too late.
	if value, ok := settings["default_transaction_read_only"]; ok {
		statements = "set local transaction_read_only = " + literal(value) + ";"
	}
	delete(settings, "client_encoding")
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		statements += "select set_config(" + literal(name) + ", " + literal(settings[name]) + ", true);"
	}
	return statements
}
