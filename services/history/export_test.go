package history

// Few rows at once let a test with little data release them in portions.
func init() { mostAtOnce = 40 }
