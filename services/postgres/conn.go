package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/pkg/operator"
)

// conn is one connection. Nothing rests on its state between transactions, since a pooler may give each to
// another of the server's sessions: all that it does happens within one, and it prepares no named statement.
type conn struct {
	pg   *pgconn.PgConn
	zone *time.Location
	// timeout bounds each statement, and each pause within a transaction. Zero is no limit.
	timeout time.Duration
	// settings is statements that each transaction begins with.
	settings string
	// writes names the table of a save, for messages. It is "" for a load, whose transactions are read-only.
	writes string
}

func connect(ctx context.Context, env *operator.Env, options operator.Options) (*conn, error) {
	config, err := configure(options)
	if err != nil {
		return nil, operator.Fatal(err)
	}
	c := &conn{zone: env.Zone, timeout: options.Duration("queryTimeout"), settings: takeSettings(config.RuntimeParams)}
	config.RuntimeParams["client_encoding"] = "UTF8" // poolers carry this one over
	c.pg, err = pgconn.ConnectConfig(ctx, config)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, operator.Fatal(fmt.Errorf("PostgreSQL's certificate is not trusted; name its authority with sslrootcert in the url: %s", oneLine(err)))
	} else if err != nil {
		return nil, c.classify(err)
	}
	return c, nil
}

// Close rolls back what is not committed.
func (c *conn) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.Close(ctx) // the socket is closed whatever the server says
	return nil
}

// begin starts a transaction. Whatever the defaults of the server, the database and the role are,
// its values are spelled in one way, and its commit survives a crash.
func (c *conn) begin(ctx context.Context) error {
	statements := "begin isolation level read committed;" + c.settings +
		"set local DateStyle = ISO; set local IntervalStyle = postgres; set local bytea_output = hex; set local array_nulls = on;" +
		"set local extra_float_digits = 3; set local TimeZone = " + literal(c.zone.String()) +
		"; select set_config('synchronous_commit', 'local', true) where current_setting('synchronous_commit') = 'off'"
	if c.writes == "" {
		statements += "; set transaction read only"
	}
	if c.timeout > 0 {
		limit := strconv.FormatInt(max(c.timeout.Milliseconds(), 1), 10)
		statements += "; set local statement_timeout = " + limit + "; set local idle_in_transaction_session_timeout = " + limit
	}
	return c.exec(ctx, statements)
}

// call gives up a little after the server should have, in case the server is what hangs.
func (c *conn) call(ctx context.Context, do func(context.Context) error) error {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout+connectTimeout)
		defer cancel()
	}
	err := do(ctx)
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return c.classify(err)
}

// exec runs one or more statements.
func (c *conn) exec(ctx context.Context, statements string) error {
	return c.call(ctx, func(ctx context.Context) error { return c.pg.Exec(ctx, statements).Close() })
}

// rows runs one statement, and gives its few rows as text. NULL is "".
func (c *conn) rows(ctx context.Context, statement string, arguments ...any) (rows [][]string, err error) {
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		values[i] = fmt.Append([]byte{}, argument)
	}
	err = c.call(ctx, func(ctx context.Context) error {
		result := c.pg.ExecParams(ctx, statement, values, nil, nil, nil).Read()
		for _, cells := range result.Rows {
			row := make([]string, len(cells))
			for i, cell := range cells {
				row[i] = string(cell)
			}
			rows = append(rows, row)
		}
		return result.Err
	})
	return rows, err
}

// withRollback asks the server something in a transaction that changes nothing.
func (c *conn) withRollback(ctx context.Context, ask func() error) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	if err := ask(); err != nil {
		return err
	}
	return c.exec(ctx, "rollback")
}

// literal quotes text in the one way that does not depend on standard_conforming_strings.
func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
