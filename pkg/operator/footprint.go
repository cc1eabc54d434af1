package operator

// Footprint is what a node touches outside its flow; see [Spec.Touches]. The planner checks flows by it,
// deploy mounts its files, and serve grants a user's node only what is listed here.
// Fill it with the values that the operator will use, as [Options.Text] reads them.
type Footprint struct {
	// Files says that the node's path names files or a folder. FileOptions lists the options that do.
	Files       bool
	FileOptions []string
	// Watches says that the node keeps taking files as they arrive at its path, and Recursive that it
	// looks in the folders below too.
	Watches, Recursive bool
	// MovesTo lists those of FileOptions that name a folder to which it moves the files at its path.
	MovesTo []string

	// Subjects lists the NATS subjects that the node reads or writes. They may have wildcards.
	Subjects []string
	// Bucket is a NATS key-value bucket.
	Bucket string
	// Consumer is a durable NATS consumer, whose messages are gone for others once the node has read them.
	Consumer string
	// NATSServers is where those three are, as URLs with commas, or "" for the program's own connection.
	NATSServers string

	// Database is the URL of a database server, and DatabasePort the port that is used if the URL has none.
	Database, DatabasePort string
	// DatabaseQuery is a query of the script's that runs there, in place of the table that the path names.
	DatabaseQuery string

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

// TouchesFiles is the [Spec.Touches] of an operator whose path is a file, a folder or a glob.
func TouchesFiles(*Node) Footprint { return Footprint{Files: true} }

// TouchesNothing is the [Spec.Touches] of an operator whose path names nothing outside the script.
func TouchesNothing(*Node) Footprint { return Footprint{} }
