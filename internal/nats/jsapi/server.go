package jsapi

import (
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
)

// The names of an embedded server, by which its clients know how it stores.
const (
	EmbeddedServer = "tidemark-embedded"
	// UnsyncedServer acknowledges a write before it syncs it.
	UnsyncedServer = EmbeddedServer + "-unsynced"
)

// Version is a release of NATS: its major and minor number.
type Version [2]int

// The first releases that do something.
var (
	// oldestServer is the first with consumers of several subjects, and with its own time in a stream's info.
	oldestServer      = Version{2, 10}
	ResetsConsumers   = Version{2, 14}
	KeepsCreationTime = Version{2, 15}
)

func (v Version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }

// AtLeast is true too of a version that cannot be read, such as that of a lost connection.
func AtLeast(server string, wanted Version) bool {
	var v Version
	_, err := fmt.Sscanf(server, "%d.%d", &v[0], &v[1])
	return err != nil || slices.Compare(v[:], wanted[:]) >= 0
}

// CheckServer refuses a server that is too old for Tidemark.
func CheckServer(conn *nats.Conn) error { return checkVersion(conn.ConnectedServerVersion()) }

func checkVersion(server string) error {
	if !AtLeast(server, oldestServer) {
		return fmt.Errorf("the server is NATS %s, and Tidemark needs %s or later; upgrade the server", server, oldestServer)
	}
	return nil
}
