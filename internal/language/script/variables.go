package script

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrLater is wrapped by an error that says a value cannot be known without running the script.
// Where a script is only checked, the statement that needs it is passed over.
var ErrLater = errors.New("is not known until the script runs")

// Variables is a scope of variables.
type Variables struct {
	// Guard is that of the scripts that run in this outermost scope.
	Guard Guard

	// known has the passwords that those scripts have used.
	known secret.Known

	parent *Variables
	values map[string]value
	// arguments marks a macro's scope, whose set statements reach its caller.
	arguments bool
	// lost says that statements were passed over, which may have set anything.
	lost bool
}

type value struct {
	text Text
	// waits says that the text is the script's own, and may hold variables that were unset at the time.
	waits bool
	later bool
	// written is the text before the values in seen were filled in. A macro's arguments win over them.
	written Text
	seen    map[string]value
}

// NewVariables is the outermost scope, which lasts between scripts.
func NewVariables(initial map[string]string) *Variables {
	v := &Variables{Guard: Unguarded{}, values: map[string]value{}}
	for name, given := range initial {
		text := Text{given, []span{{at: Position{file: &file{name: "--set " + name, text: given}}}}}
		v.values[name] = value{text: text, written: text}
	}
	return v
}

// Texts gives the values that were set in this very scope.
func (v *Variables) Texts() map[string]Text {
	texts := map[string]Text{}
	for name, value := range v.values {
		texts[name] = value.text
	}
	return texts
}

func (v *Variables) child() *Variables { return &Variables{parent: v, values: map[string]value{}} }

func (v *Variables) find(name string) (value, bool) {
	for scope := v; scope != nil; scope = scope.parent {
		if found, ok := scope.values[name]; ok {
			return found, true
		}
		if scope.lost {
			return value{later: true}, true
		}
	}
	return value{}, false
}

// set gives a variable a value in the nearest scope, and for a lasting one in all around it too.
func (v *Variables) set(name string, to value, lasting bool) {
	if _, shadows := v.values[name]; shadows || !v.arguments {
		v.values[name] = to
	}
	if v.parent != nil && (v.arguments || lasting) {
		v.parent.set(name, to, lasting)
	}
}

func (v *Variables) loseTrack() {
	for v.arguments {
		v = v.parent
	}
	clear(v.values)
	v.lost = true
}

func (v *Variables) names() []string {
	var names []string
	for scope := v; scope != nil; scope = scope.parent {
		names = slices.AppendSeq(names, maps.Keys(scope.values))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var anyReference = regexp.MustCompile(reference + `|\$[A-Za-z_]\w*`)

// filling says what to leave in place when variables are filled in.
type filling struct {
	keepUnset, keepEnv bool
	// seen, if set, is given each value that is used.
	seen map[string]value
}

// fill replaces the variables of plain text.
func (r reader) fill(text Text, how filling) (Text, error) {
	return text.replace(anyReference, func(match Text, _ int) (Text, error) { return r.resolve(match, how, r.fill) })
}

// fillCode replaces the variables of a statement, or of SQL. With keepEnv, only an option's value
// keeps its ${env.NAME}.
func (r reader) fillCode(text Text, how filling) (Text, error) {
	return replaceInCode(text, anyReference, func(match Text, quoted, assigned bool) (Text, error) {
		how := how
		if !quoted {
			how.keepEnv = how.keepEnv && (assigned || !strings.HasPrefix(referenceName(match), "env."))
			return r.resolve(match, how, r.fillCode)
		}
		how.keepEnv = how.keepEnv && assigned
		return r.resolve(match, how, r.fill)
	})
}

// replaceInCode replaces the matches outside comments. What lands in a string stays inside it.
// assigned says that the match is in the token after an equals sign.
func replaceInCode(text Text, pattern *regexp.Regexp, with func(match Text, quoted, assigned bool) (Text, error)) (Text, error) {
	tokens, err := lex(text)
	if err != nil {
		return text, err
	}
	i := 0
	return text.replace(pattern, func(match Text, offset int) (Text, error) {
		for i < len(tokens) && tokens[i].end <= offset {
			i++
		}
		if i == len(tokens) || offset < tokens[i].start {
			return match, nil
		}
		value, err := with(match, tokens[i].quoted(), i > 0 && text.value[tokens[i-1].start] == '=')
		if protected := tokens[i].kind.protect(value.value); protected != value.value && value.value != match.value {
			value = Computed(protected, value.At(0))
		}
		return value, err
	})
}

func referenceName(match Text) string { return strings.Trim(match.value, "${} ") }

// resolve is what a reference stands for. again fills in the variables that its value waits for.
func (r reader) resolve(match Text, how filling, again func(Text, filling) (Text, error)) (Text, error) {
	name, at := referenceName(match), match.At(0)
	if key, ok := strings.CutPrefix(name, "env."); ok {
		if err := r.mayExpand(Computed("${"+name+"}", at)); err != nil {
			return match, err
		}
		if how.keepEnv {
			return Computed("${"+name+"}", at), nil
		}
		if text, ok := os.LookupEnv(key); ok {
			return Computed(text, at), nil
		}
		return match, at.Errorf("the environment variable %s is not set", key)
	}
	found, ok, err := r.lookUp(name, at)
	switch {
	case err != nil:
		return match, err
	case !ok && (how.keepUnset || match.value[1] != '{'):
		return match, nil
	case !ok:
		return match, r.unset(name, at)
	case how.seen != nil:
		how.seen[name] = found
	}
	text := found.text
	if err := r.spend(text, at); err != nil {
		return match, err
	}
	if found.waits && !how.keepUnset {
		if text, err = text.calledFrom("${"+name+"}", at); err == nil {
			text, err = again(text, how)
		}
	}
	return Computed(text.value, at), err
}

func (r reader) lookUp(name string, at Position) (value, bool, error) {
	found, ok := r.variables.find(name)
	if found.later {
		return found, ok, at.Errorf("the variable %s %w", name, ErrLater)
	}
	if ok {
		return found, ok, nil
	}
	text, ok, err := r.builtIn(name, at)
	if err != nil {
		return found, ok, at.Errorf("%w", err)
	}
	return value{text: Computed(text, at)}, ok, nil
}

func (r reader) unset(name string, at Position) error {
	return at.Errorf("the variable %s is not set: set %s = \"…\"; or pass --set %s=…; %s",
		name, name, name, operator.Suggest(name, append(r.variables.names(), builtInNames...)))
}

// Variable is the text of the variable with this name, as the statement sees it.
func (s start) Variable(name Text) (string, error) {
	if _, ok, err := s.in.lookUp(name.value, name.At(0)); err != nil || !ok {
		return "", cmp.Or(err, s.in.unset(name.value, name.At(0)))
	}
	text, err := s.in.resolve(name.wrap("${", "}"), filling{}, s.in.fill)
	return text.value, cmp.Or(err, s.in.mayExpand(text))
}
