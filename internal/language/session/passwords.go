package session

import (
	"errors"
	"net/url"
	"strings"

	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// maskedError is an error whose text quoted a password.
type maskedError struct {
	error
	message string
}

func (e maskedError) Error() string { return e.message }
func (e maskedError) Unwrap() error { return e.error }

// mask is a text with stars for the script's passwords.
func (r *run) mask(text string) string { return r.variables.Mask(text, r.source) }

// masked takes the script's passwords out of an error. One with a place in the script does that itself.
func (r *run) masked(err error) error {
	if err == nil || errors.As(err, new(*script.Error)) {
		return err
	}
	if message := r.mask(err.Error()); message != err.Error() {
		return maskedError{err, message}
	}
	return err
}

// checkServers refuses a list of NATS servers in which a password breaks its URL. The client's error would quote part of it.
func checkServers(options operator.Options, list string) error {
	if options["url"] != list || secret.Withhold("url", list) == list { // the script spells out no password
		return nil
	}
	for server := range strings.SplitSeq(list, ",") {
		if !strings.Contains(server, "://") {
			server = "nats://" + strings.TrimSpace(server)
		}
		if address, err := url.Parse(strings.TrimSpace(server)); err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
			return operator.BadOption("url", "the url is not of the form nats://user:password@host:4222; in a password write %%2F for /, %%23 for #, %%3F for ?, %%2C for a comma and %%25 for %%")
		}
	}
	return nil
}
