package java

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

// RE2 cannot look ahead or behind. Where a pattern does so only at its ends, the looks become
// patterns of their own, to be tried at each position of the text.

// Look is a condition on the text before or after a position.
type Look struct {
	Pattern         string
	Behind, Negated bool
}

// Branch is one of a pattern's alternatives, in RE2's syntax.
type Branch struct {
	// Looks must hold where the match starts.
	Looks []Look
	// Pattern has the match as its first group, and then the user's groups.
	Pattern string
	// Groups is how many groups Pattern has.
	Groups int
}

// LooksAround says whether a pattern looks ahead or behind.
func LooksAround(pattern string) bool {
	return slices.ContainsFunc(regexPart.FindAllString(pattern, -1), isLook)
}

func isLook(atom string) bool {
	return slices.ContainsFunc([]string{"(?=", "(?!", "(?<=", "(?<!"}, func(opener string) bool { return strings.HasPrefix(atom, opener) })
}

// atoms cuts a pattern into its parts, and keeps each group and class whole.
func atoms(pattern string) (found []string) {
	groups, classes := 0, 0
	for _, part := range regexPart.FindAllString(pattern, -1) {
		if groups+classes == 0 {
			found = append(found, "")
		}
		found[len(found)-1] += part
		switch {
		case part[0] == '[':
			classes++
		case classes > 0 && part == "]":
			classes--
		case classes > 0:
		case part == ")":
			groups--
		case part[0] == '(' && !strings.HasSuffix(part, ")"):
			groups++
		}
	}
	return found
}

// Branches translates a pattern that may look around, and names its groups as [Regex] does.
func Branches(pattern string) (branches []Branch, groups []string, err error) {
	reader := branchReader{groups: []string{""}}
	rest := atoms(pattern)
	if len(rest) > 0 && flagsOnly.MatchString(rest[0]) {
		reader.flags, rest = rest[0], rest[1:]
	}
	for {
		end := slices.Index(rest, "|")
		if end < 0 {
			branches = append(branches, reader.branch(rest))
			break
		}
		branches, rest = append(branches, reader.branch(rest[:end])), rest[end+1:]
	}
	if reader.err != nil {
		return nil, nil, fmt.Errorf("in %q: %w", pattern, reader.err)
	}
	return branches, reader.groups, nil
}

type branchReader struct {
	flags  string
	groups []string
	err    error
}

func (r *branchReader) translate(pattern string) string {
	translated, groups, err := Regex(r.flags + pattern)
	if err != nil {
		r.err = err
		return ""
	}
	r.groups = append(r.groups, groups[1:]...)
	return "(?:" + translated + ")"
}

func (r *branchReader) look(atom string) Look {
	body, behind := strings.CutPrefix(atom[len("(?"):], "<")
	return Look{r.translate("(?:" + body[1:]), behind, body[0] == '!'}
}

func (r *branchReader) branch(atoms []string) (b Branch) {
	for ; len(atoms) > 0 && (isLook(atoms[0]) || atoms[0] == "^" || atoms[0] == `\b`); atoms = atoms[1:] {
		if isLook(atoms[0]) {
			b.Looks = append(b.Looks, r.look(atoms[0]))
		} else {
			b.Looks = append(b.Looks, Look{Pattern: r.translate(atoms[0])})
		}
	}
	end := len(atoms)
	for end > 0 && isLook(atoms[end-1]) {
		end--
	}
	placeholders := strings.Repeat("()", len(r.groups)-1)
	core := r.translate(strings.Join(atoms[:end], ""))
	b.Pattern = "(" + placeholders + core + ")"
	b.Groups = len(r.groups)
	for i, atom := range atoms[end:] {
		switch look := r.look(atom); {
		case !look.Behind && !look.Negated && i == 0:
			b.Pattern, b.Groups = b.Pattern+look.Pattern, len(r.groups)
		case !look.Behind && hasOneLength(core):
			b.Looks = append(b.Looks, Look{core + look.Pattern, false, look.Negated})
		default:
			r.err = errors.New(atom + " is not supported there: a look behind must come first, and only (?=…) may follow a match of varying length")
		}
	}
	return b
}

func hasOneLength(pattern string) bool {
	var fixed func(*syntax.Regexp) bool
	fixed = func(r *syntax.Regexp) bool {
		varies := slices.Contains([]syntax.Op{syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpAlternate}, r.Op) || r.Min != r.Max
		return !varies && !slices.ContainsFunc(r.Sub, func(sub *syntax.Regexp) bool { return !fixed(sub) })
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	return err == nil && fixed(parsed)
}
