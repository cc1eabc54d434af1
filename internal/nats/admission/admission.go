// Package admission lets a program refuse a NATS server that a script has reached by a url.
package admission

import "github.com/nats-io/nats.go"

// Kind is the kind of connection under which a program offers its [Rule], if it has one.
const Kind = "nats admission"

// Rule says why a script may not use a server, or is nil.
type Rule func(*nats.Conn) error
