package sift

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"sync"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

// reportFunction is the SQL function (listener, site, number, texts) by which a probe reports. It gives true.
const reportFunction = operator.HiddenPrefix + "report"

// report says that the expression at a site has failed on the row or mark with that number.
type report struct {
	site   int
	number int64
	// texts is the message of a raised error, or else the type and the value of each column that was read.
	texts []sql.NullString
}

// listener collects the reports of one query.
type listener struct {
	mutex   sync.Mutex
	reports []report
	// seen keeps a row that turns into a million from being reported as often.
	seen map[[2]int64]bool
}

// listeners has the running probes by a random name, so that no user's SQL can report to one.
var listeners sync.Map

// listen collects the reports that name it until stop is called.
func listen() (name string, stop func() []report) {
	name, l := rand.Text(), &listener{seen: map[[2]int64]bool{}}
	listeners.Store(name, l)
	return name, func() []report {
		listeners.Delete(name)
		return l.reports
	}
}

// reporter is reportFunction. It is not declared volatile, as TRY would then refuse it; it always
// has a column among its arguments, and so is never folded into a constant.
var reporter = &udf.Function{
	Name: reportFunction, Parameters: []duckdb.TypeInfo{udf.Text, udf.BigInt, udf.BigInt, udf.Texts}, Result: udf.Boolean, Row: takeReport,
}

func takeReport(arguments []driver.Value) (any, error) {
	found, _ := listeners.Load(arguments[0])
	l, listening := found.(*listener)
	if !listening {
		return true, nil
	}
	site, _ := arguments[1].(int64)
	number, _ := arguments[2].(int64)
	values, _ := arguments[3].([]any)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if key := [2]int64{site, number}; !l.seen[key] {
		texts := make([]sql.NullString, len(values))
		for i, value := range values {
			texts[i].String, texts[i].Valid = value.(string)
		}
		l.seen[key], l.reports = true, append(l.reports, report{int(site), number, texts})
	}
	return true, nil
}

// installing keeps two services of one database from both adding the function.
var installing sync.Mutex

// install adds reportFunction to a database that lacks it.
func install(ctx context.Context, db *operator.DB) error {
	installing.Lock()
	defer installing.Unlock()
	if _, err := db.Exec(ctx, "select "+reportFunction+"(null, null, null, null)"); err == nil {
		return nil
	}
	return udf.Register(ctx, db, reporter)
}
