package engine

// AfterRows is called by every step of every engine that has had rows. A program's main may set it, before
// any engine runs, to tell when the process is busy.
var AfterRows = func() {}
