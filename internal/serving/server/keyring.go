package server

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
)

// keyring says whose a token is. It holds digests, so the time of a look-up tells nothing of a token.
type keyring struct {
	invite func(token string)

	mu   sync.Mutex
	keys map[[sha256.Size]byte]key
}

type key struct {
	user *user
	// once marks the token of a link, which a browser trades for a lasting one.
	once bool
}

func newKeyring(invite func(string)) *keyring {
	return &keyring{invite: invite, keys: map[[sha256.Size]byte]key{}}
}

// admit gives a user without a token a one-time one. It is called before any request, or under the lock.
func (k *keyring) admit(u *user, token string) {
	once := token == ""
	if once {
		token = rand.Text()
		defer k.invite(token)
	}
	k.keys[sha256.Sum256([]byte(token))] = key{u, once}
}

// holder is nil for a token that is nobody's.
func (k *keyring) holder(token string) *user {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys[sha256.Sum256([]byte(token))].user
}

// redeem gives the token for a browser to keep, or "". A one-time token is spent, and the next is announced.
func (k *keyring) redeem(token string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	digest := sha256.Sum256([]byte(token))
	found, ok := k.keys[digest]
	if !ok {
		return ""
	}
	if found.once {
		delete(k.keys, digest)
		token = rand.Text()
		k.admit(found.user, token)
		k.admit(found.user, "")
	}
	return token
}

func login(r *request) error {
	token := r.user.server.keys.redeem(r.token)
	if token == "" {
		return errBadToken
	}
	return r.reply(map[string]string{"user": r.user.User, "token": token, "version": r.user.server.Version})
}
