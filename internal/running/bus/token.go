package bus

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// TokenFile is where an embedded server that stores under a folder keeps the token that it demands.
func TokenFile(data string) string { return filepath.Join(data, "nats-token") }

// ReadToken is the token of the embedded server that stores under a folder, or "" if it has never had one.
func ReadToken(data string) (string, error) {
	content, err := os.ReadFile(TokenFile(data))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the token of the embedded NATS: %w", err)
	}
	return strings.TrimSpace(string(content)), nil
}

func addressFile(data string) string { return filepath.Join(data, "nats-address") }

// TokenAddress is where the server that stores under a folder listened when it last demanded its token, or "".
func TokenAddress(data string) string {
	content, _ := os.ReadFile(addressFile(data)) // a client that cannot read it can still give --listen
	return strings.TrimSpace(string(content))
}

// ensureToken keeps the token that is there, as producers have copies of it, and else makes one.
// It notes the address beside it, so that clients can tell this server from those that must not see the token.
func ensureToken(data, listen string) (string, error) {
	token, err := ReadToken(data)
	if err == nil {
		err = os.WriteFile(addressFile(data), []byte(listen+"\n"), 0o600)
	}
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(TokenFile(data), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	// One that was written by hand, or restored from a backup, may be open to others.
	if err = file.Chmod(0o600); err == nil && token == "" {
		token = rand.Text()
		err = errors.Join(os.WriteFile(file.Name(), []byte(token+"\n"), 0o600), file.Sync())
	}
	return token, errors.Join(err, file.Close())
}
