// Package varying marks the values in SQL that change from step to step, so that the rest is planned once.
package varying

import (
	"crypto/rand"
	"regexp"
	"strconv"
	"strings"
)

// longest is the most bytes of a statement that is worth keeping.
const longest = 256 << 10

// Mark stands before and after a value. It is a comment that no user's text can hold: in SQL that is quoted as text, its quotes
// are doubled and it is no mark. They are a pair, as DuckDB looks for quotes in comments too when it replaces Unicode spaces.
var Mark = "/*''" + rand.Text()[:12] + "*/"

// Unmarked is a query with its values in their places, as errors should quote it.
func Unmarked(query string) string { return strings.ReplaceAll(query, Mark, "") }

// Typed is a query with its values in their places, and of the types that they have as parameters.
func Typed(query string) string {
	parts := strings.Split(query, Mark)
	for i := 1; i < len(parts); i += 2 {
		if _, err := strconv.ParseInt(parts[i], 10, 64); err == nil {
			parts[i] = "cast(" + parts[i] + " as bigint)"
		}
	}
	return strings.Join(parts, "")
}

// Parameterise takes the values, each an int64 or a string, out of a query. It gives none if the query must run as it is.
func Parameterise(query string) (shape string, values []any) {
	if len(query) > longest || !takesParameters(query) {
		return "", nil
	}
	parts := strings.Split(query, Mark)
	for i := 1; i < len(parts); i += 2 {
		literal := parts[i]
		parts[i] = "$" + strconv.Itoa(len(values)+1)
		if text, quoted := strings.CutPrefix(literal, "'"); quoted && strings.Count(text, "'") == 1 {
			values = append(values, strings.TrimSuffix(text, "'"))
		} else if number, err := strconv.ParseInt(literal, 10, 64); err == nil {
			// DuckDB plans again whenever a value has another type than it had inferred.
			values, parts[i] = append(values, number), "("+parts[i]+"::bigint)"
		} else { // text with escapes is rare
			return "", nil
		}
	}
	return strings.Join(parts, ""), values
}

// takesParameters leaves out the statements that may keep their text, as a view does, or refuse parameters.
func takesParameters(statement string) bool {
	for _, start := range []string{"select ", "from ", "with ", "copy (select "} {
		if strings.HasPrefix(statement, start) {
			return true
		}
	}
	return false
}

// hidesClock matches the functions that read the clock without telling DuckDB, which then plans their value in.
var hidesClock = regexp.MustCompile(`(?i)localtime|\bage\s*\(`)

// asOfJoin matches a join whose plan may fail an assertion when it runs a second time, which ends the database.
var asOfJoin = regexp.MustCompile(`(?i)\basof\s`)

// MayKeep says whether a shape's plan can be run again, and stays right as time passes.
func MayKeep(shape string) bool {
	return !hidesClock.MatchString(shape) && !asOfJoin.MatchString(shape)
}

var redefines = regexp.MustCompile(`(?i)^\s*(set|reset|(create\s+or\s+replace|drop)\s+(view|macro|function))\b`)

// Redefines says whether a statement changes what a kept plan takes for granted: a setting, a view or a macro.
func Redefines(statement string) bool { return redefines.MatchString(statement) }
