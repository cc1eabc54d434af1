package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
)

// user is all that the server keeps for one user.
type user struct {
	*sandbox.Sandbox
	server *Server

	// turn is held by the one job that works on the catalog, which is opened by the first.
	turn      chan struct{}
	workspace *workspace
	// submitting makes counting the user's flows and adding one a single step.
	submitting sync.Mutex

	mu     sync.Mutex
	jobs   []*job
	cells  int
	closed bool
	// tables is the catalog as the last job left it.
	tables []table
}

func newUser(s *Server, box *sandbox.Sandbox) *user {
	return &user{Sandbox: box, server: s, turn: make(chan struct{}, 1)}
}

// onCatalog waits for the user's catalog to be free, and keeps it for the length of the call.
func (u *user) onCatalog(ctx context.Context, use func(*workspace) error) (err error) {
	select {
	case u.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-u.turn }()
	if u.workspace == nil {
		if u.workspace, err = u.openWorkspace(ctx); err != nil {
			return err
		}
	}
	err = use(u.workspace)
	tables := describeTables(u.workspace.session)
	if err != nil && u.workspace.db.Broken(context.WithoutCancel(ctx)) {
		u.workspace.close()
		u.workspace, tables, err = nil, tables[:0], fmt.Errorf("%w; your catalog was lost with it, so run its cells again", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tables = tables
	return err
}

// onEmptyCatalog gives the call a catalog that nothing else sees.
func (u *user) onEmptyCatalog(ctx context.Context, use func(*workspace) error) error {
	w, err := u.openWorkspace(ctx)
	if err != nil {
		return err
	}
	defer w.close()
	return use(w)
}

func (u *user) closeWorkspace() error {
	if u.workspace == nil {
		return nil
	}
	return u.workspace.db.Close()
}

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
	return r.reply(map[string]string{"user": r.user.User, "token": token, "version": r.user.server.Version}, nil)
}
