package script

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/secret"
)

// Runner does what a script's statements say. Any method may answer with [ErrLater].
type Runner interface {
	Execute(Statement) error
	// HasCommand says whether !name is a command of its own.
	HasCommand(name string) bool
	// FirstRow runs a query, and gives nil if it has no rows.
	FirstRow(sql Text) ([]Cell, error)
	// Shell runs a command and returns what it printed.
	Shell(command Text) (string, error)
	// PassedOver is told of a statement that was left out for [ErrLater].
	PassedOver(reason error)
	// Now is the time in the script's zone.
	Now() time.Time
}

// Cell is a value as text, with its column's name. NULL is empty.
type Cell struct{ Name, Text string }

// reader reads statements in one scope of variables.
type reader struct {
	variables *Variables
	runner    Runner
	guard     Guard
	known     *secret.Known
	spent     *int
	// checking says that nothing is run, so that statements that are not reached are read too.
	checking bool
	// inBranch says that a condition guards the statements, so a file may include itself.
	inBranch bool
}

// Run hands a script's statements to a runner one by one, each with its variables filled in.
// Only variables with scope="session" are left in v afterwards, unless keep asks for all.
func (v *Variables) Run(text Text, runner Runner, keep bool) error {
	request := v.child()
	request.arguments = keep
	return reader{variables: request, runner: runner, guard: v.Guard, known: &v.known, spent: new(int)}.read(text)
}

// Check reads a script as Run does, for a runner that runs nothing, and leaves v alone. Of what
// is not reached, or needs a value from [ErrLater], only the form is checked.
func (v *Variables) Check(text Text, runner Runner) error {
	copied := &Variables{values: maps.Clone(v.values)}
	return reader{variables: copied, runner: runner, guard: v.Guard, known: &v.known, spent: new(int), checking: true}.read(text)
}

func (r reader) read(text Text) error {
	if file := text.At(0).file; file != nil {
		file.known.Store(r.known)
	}
	units, err := split(text)
	if err != nil {
		return err
	}
	return r.readBlock(units)
}

func (r reader) readBlock(units block) error {
	for _, u := range units {
		err := r.spend(u.text, u.text.At(0))
		if err == nil {
			err = r.readUnit(u)
		}
		if errors.Is(err, ErrLater) {
			err = r.passOver(u, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spend bounds the work that includes, macros and variables can multiply.
func (r reader) spend(text Text, at Position) error {
	const budget = 4 * longestText
	*r.spent += len(text.value) + budget/mostStatements
	if *r.spent > budget {
		return at.Errorf("the script expands to more than %d statements and variables, or %d MB", mostStatements, budget>>20)
	}
	return nil
}

func (r reader) readUnit(u unit) error {
	keyword := u.keyword()
	if u.branches != nil {
		return r.readBranches(u.branches)
	}
	// A set and a command fill in their own variables, each part in its own way.
	if keyword != "set" && keyword != "!" {
		var err error
		keepEnv := keyword != "select" && forms[keyword] != ""
		if strings.HasPrefix(keyword, "$") {
			return r.readComputed(u.text)
		}
		if u.text, err = r.fillCode(u.text, filling{keepEnv: keepEnv}); err != nil {
			return err
		}
	}
	statement, err := parse(u, r)
	if err != nil {
		return err
	}
	switch s := statement.(type) {
	case *include:
		return r.include(s)
	case *assignment:
		return r.assign(s)
	case *Command:
		return r.command(s)
	case *Process:
		err = r.checkProcess(s)
	case *Operation:
		err = r.admitOptions(s.Options)
	case *Connect:
		err = r.admitOptions(s.Options)
	}
	if err != nil {
		return err
	}
	return r.runner.Execute(statement)
}

func (u unit) keyword() string {
	return strings.ToLower(u.text.value[:max(1, wordLength(u.text.value, false))])
}

// readComputed reads a statement that begins with a variable, which may hold several.
func (r reader) readComputed(text Text) error {
	end := wordLength(text.value, false)
	head := text.slice(0, end)
	filled, err := r.fill(head, filling{keepEnv: true, keepUnset: true})
	if err != nil {
		return err
	}
	if filled.value == head.value {
		return r.unset(referenceName(head), head.At(0))
	}
	return r.readCalled(concat(filled, text.slice(end, len(text.value))), head.value, head.At(0))
}

// passOver leaves out a statement that needs a value which is not known yet.
func (r reader) passOver(u unit, reason error) error {
	r.runner.PassedOver(reason)
	keyword := u.keyword()
	if keyword == "include" || keyword == "set" || keyword[0] == '$' || keyword == "!" {
		r.variables.loseTrack()
	}
	return r.checkForm(block{u})
}

// checkForm finds malformed statements without knowing any variable.
func (r reader) checkForm(units block) error {
	if !r.checking {
		return nil
	}
	for _, u := range units {
		if err := r.checkFormOf(u); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) checkFormOf(u unit) error {
	for _, b := range u.branches {
		if _, err := b.condition(r); err != nil {
			return err
		}
		if err := r.checkForm(b.body); err != nil {
			return err
		}
	}
	statement, err := parse(u, r)
	if err != nil && !u.hasBareVariable() {
		return err
	}
	if err != nil {
		return nil
	}
	switch s := statement.(type) {
	case *Process:
		return r.checkProcess(s)
	case *Select:
		if !anyReference.MatchString(s.SQL.value) {
			return r.runner.Execute(s)
		}
	}
	return nil
}

// hasBareVariable says whether a variable outside quotes may give the statement its form.
func (u unit) hasBareVariable() bool {
	tokens, _ := lex(u.text)
	return slices.ContainsFunc(tokens, func(t token) bool {
		return t.kind == word && strings.Contains(u.text.value[t.start:t.end], "$")
	})
}

// Guard stands between a script and the machine that it runs on.
type Guard interface {
	// Path gives the place of a file that the script names, or refuses it.
	Path(path string) (string, error)
	// MayExpand is nil if the script may read each ${env.NAME} in the text.
	MayExpand(text string) error
	MayRunShell() error
}

// Unguarded lets a script do all that its user can.
type Unguarded struct{}

func (Unguarded) Path(path string) (string, error) { return path, nil }
func (Unguarded) MayExpand(string) error           { return nil }
func (Unguarded) MayRunShell() error               { return nil }

// mayExpand checks text that is finished, as pieces of harmless variables can add up to a ${env.NAME}.
func (r reader) mayExpand(text Text) error {
	if err := r.guard.MayExpand(text.value); err != nil {
		return text.Errorf("%w", err)
	}
	return nil
}

// admitOptions notes the passwords that options spell out, for later errors to mask, and has the guard check them.
func (r reader) admitOptions(options Options) (refusal error) {
	for _, option := range options {
		r.known.AddOption(option.Name, option.Value.value)
		if refusal == nil {
			refusal = r.mayExpand(option.Value)
		}
	}
	return refusal
}
