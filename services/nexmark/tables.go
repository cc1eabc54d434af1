package nexmark

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// round is the events in which there is one person, then three auctions, then the bids.
	round          = 50
	disorderMillis = 4000
	firstID        = "1000"
)

// beginning lies in the past, since event time never passes the clock.
var beginning = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// table is one kind of event: share of them in each round, from offset on.
type table struct {
	offset, share int64
	columns       []column
}

// column has SQL that may read n, the row's number in its table; lastPerson and lastAuction, counted
// from 0; happened, its time; digest, 32 random hex digits; and a, b and c, each 32 random bits.
type column struct {
	name string
	kind operator.Type
	sql  string
}

var tables = map[string]table{
	"person": {0, 1, []column{
		{"id", operator.BigInt, firstID + " + n"},
		{"name", operator.String, oneOf("a", "Ada", "Bo", "Chen", "Dara", "Emil", "Femi", "Gita", "Hugo", "Ines", "Jun", "Kai") + " || ' ' || " +
			oneOf("a >> 8", "Abara", "Berg", "Costa", "Diaz", "Endo", "Fox", "Gill", "Haas", "Ito")},
		{"emailAddress", operator.String, "digest[1:7] || '@' || digest[8:12] || '.example'"},
		{"creditCard", operator.String, "printf('%04d %04d %04d %04d', b % 10000, (b >> 16) % 10000, c % 10000, (c >> 16) % 10000)"},
		{"city", operator.String, oneOf("a >> 16", "Tucson", "Fresno", "Boise", "Eugene", "Tacoma", "Casper")},
		{"state", operator.String, oneOf("a >> 16", "AZ", "CA", "ID", "OR", "WA", "WY")},
		{"dateTime", operator.Timestamp, "happened"},
		{"extra", operator.String, filler(120)},
	}},
	"auction": {1, 3, []column{
		{"id", operator.BigInt, firstID + " + n"},
		{"itemName", operator.String, "'item ' || digest[1:12]"},
		{"description", operator.String, filler(50)},
		{"initialBid", operator.BigInt, price("a")},
		{"reserve", operator.BigInt, price("a") + " + " + price("a >> 16")},
		{"dateTime", operator.Timestamp, "happened"},
		{"expires", operator.Timestamp, "make_timestamptz(epoch_us(happened) + (1000 + c % 9001) * 1000)"},
		{"seller", operator.BigInt, recent("b", "lastPerson", 1000, 75)},
		{"category", operator.BigInt, "10 + (c >> 16) % 5"},
		{"extra", operator.String, filler(380)},
	}},
	"bid": {4, 46, []column{
		{"auction", operator.BigInt, recent("a", "lastAuction", 100, 50)},
		{"bidder", operator.BigInt, recent("b", "lastPerson", 1000, 75)},
		{"price", operator.BigInt, price("c")},
		{"channel", operator.String, "if((c >> 16) % 2 = 0, " + oneOf("c >> 17", "Apple", "Google", "Facebook", "Baidu") + ", 'channel-' || (c >> 17) % 10000)"},
		{"url", operator.String, "concat('https://auctions.example/', digest[1:4], '/', digest[5:8], '/', digest[9:12], '/item.htm?query=1', " +
			"if((c >> 16) % 2 = 1 and (a >> 24) % 10 > 0, '&channel_id=' || (c >> 17) % 10000, ''))"},
		{"dateTime", operator.Timestamp, "happened"},
		{"extra", operator.String, filler(64)},
	}},
}

func oneOf(random string, texts ...string) string {
	return fmt.Sprintf("['%s'][1 + (%s) %% %d]", strings.Join(texts, "', '"), random, len(texts))
}

// price is in cents, spread evenly over six orders of magnitude from a dollar up. It reads 16 bits.
func price(random string) string {
	return fmt.Sprintf("(100 + ((%[1]s) & 65535) // 6 %% 900) * [1, 10, 100, 1000, 10000, 100000][1 + ((%[1]s) & 65535) %% 6]", random)
}

// recent is the id of one of the latest persons or auctions. Each hundredth is hot while it is the
// latest such, and gets a percentage of all picks.
func recent(random, last string, latest, hotPercent int) string {
	return fmt.Sprintf("%[1]s + if(%[2]s %% 100 < %[5]d, %[3]s // 100 * 100, %[3]s - %[2]s // 100 %% least(%[3]s + 1, %[4]d))", firstID, random, last, latest, hotPercent)
}

// filler is text of about that length, which gives an event its weight.
func filler(length int) string {
	return fmt.Sprintf("repeat(digest, %d)[1:%d + (b >> 24) %% 17]", length/32+2, length-8)
}

func (t table) schema() operator.Schema {
	schema := make(operator.Schema, len(t.columns))
	for i, c := range t.columns {
		schema[i] = operator.Column{Name: c.name, Type: c.kind}
	}
	return schema
}

// before counts the table's rows among the first events.
func (t table) before(events int64) int64 {
	return events/round*t.share + min(max(events%round-t.offset, 0), t.share)
}

// numbers is a relation that numbers the table's rows in a range of events, in the column range.
func (t table) numbers(from, to int64) string {
	return fmt.Sprintf("range(%d, %d)", t.before(from), t.before(to))
}

// rows is a query for the table's rows of some numbers, in order. Unused columns are NULL.
// Chance comes from MD5, since DuckDB's own hash may change with its version.
func (g *generator) rows(numbers string, unused []string) string {
	values := make([]string, len(g.columns))
	for i, c := range g.columns {
		if slices.Contains(unused, c.name) {
			c.sql = "null"
		}
		values[i] = fmt.Sprintf("(%s)::%s as %s", c.sql, c.kind, operator.Ident(c.name))
	}
	return fmt.Sprintf(`select %s from (
  select n, md5(key || '+') as digest, event // %[2]d as lastPerson, event // %[2]d * 3 + 2 as lastAuction,
    (bits & 4294967295)::bigint as a, ((bits >> 32) & 4294967295)::bigint as b, ((bits >> 64) & 4294967295)::bigint as c,
    make_timestamptz((%d + event * 1000 // %d - (bits >> 96)::bigint %% %d) * 1000) as happened
  from (select range as n, n // %[6]d * %[2]d + %[7]d + n %% %[6]d as event, %[8]s || event as key, md5_number(key) as bits from %s))`,
		strings.Join(values, ", "), round, beginning.UnixMilli(), g.rate, disorderMillis,
		g.share, g.offset, operator.Literal(g.seed+" "), numbers)
}
