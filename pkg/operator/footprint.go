package operator

// Footprint is what a node touches outside its flow; see [Spec.Touches]. The planner checks flows by it,
// and serve grants a user's node only what is listed here.
type Footprint struct {
	// Files says that the node's path names files or a folder. FileOptions lists the options that do.
	Files       bool
	FileOptions []string

	// Subjects lists the NATS subjects that the node reads or writes. They may have wildcards.
	Subjects []string
	// Bucket is a NATS key-value bucket.
	Bucket string
	// Consumer is a durable NATS consumer, whose messages are gone for others once the node has read them.
	Consumer string
	// NATSServers is where those three are, as URLs with commas, or "" for the program's own connection.
	NATSServers string

	// Database is the URL of a database server.
	Database string

	// Stdin and Stdout are the process's own, which a worker's user cannot reach.
	Stdin, Stdout bool
}

// Footprint is what a node of the spec declares, which may be nothing.
func (s *Spec) Footprint(node *Node) Footprint {
	if s == nil || s.Touches == nil {
		return Footprint{}
	}
	return s.Touches(node)
}
