package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidemark/tidemark/pkg/operator"
)

// ledgerTable has a row for each sink that writes to its schema: the instance that may write, and
// how many transactions the sink has committed.
const ledgerTable = "tidemark_sinks"

var errFenced = errors.New("a newer instance of this save has taken over its table")

func (s *sink) ledger() tableName { return tableName{s.name.schema, ledgerTable} }

// applicationPrefix starts the application_name of each of the sink's transactions. The claim follows.
func (s *sink) applicationPrefix() string { return "tidemark " + s.env.Instance.ID + " " }

// takeOver shuts out the sink's earlier instances.
func (s *sink) takeOver(ctx context.Context) error {
	if err := s.createLedger(ctx); err != nil {
		return err
	}
	if err := s.begin(ctx); err != nil {
		return err
	}
	if err := s.requireLogged(ctx, s.ledger()); err != nil {
		return err
	}
	if err := s.exec(ctx, "savepoint terminate"); err != nil {
		return err
	}
	// A frozen instance may hold the ledger's row, and no timeout ends a COPY that waits for its client.
	_, err := s.rows(ctx, `select pg_terminate_backend(pid) from pg_stat_activity where usename = session_user and datname = current_database()
		and case when starts_with(application_name, $1) then substr(application_name, length($1) + 1)::numeric < $2 end`, s.applicationPrefix(), s.env.Instance.Claim)
	if err != nil && !operator.IsFatal(err) {
		return err
	} else if err != nil { // some servers do not allow it, and leave it to the timeouts
		if err := s.exec(ctx, "rollback to terminate"); err != nil {
			return err
		}
	}
	taken, err := s.rows(ctx, `insert into `+s.ledger().String()+` as sink (id, flow, target, claim, position) values ($1, $2, $3, $4, 0)
		on conflict (id) do update set claim = excluded.claim where sink.claim < excluded.claim returning 1`,
		s.env.Instance.ID, s.env.Instance.Flow, s.name.table, s.env.Instance.Claim)
	if err != nil {
		return err
	} else if len(taken) == 0 {
		return errFenced
	}
	if err := s.exec(ctx, "commit"); err != nil {
		return err
	}
	return s.env.CrashPoint("taken over")
}

// createLedger looks first, since "if not exists" needs the right to create even when it does not.
func (s *sink) createLedger(ctx context.Context) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	if exists, err := s.exists(ctx, s.ledger()); err != nil {
		return err
	} else if exists {
		return s.exec(ctx, "rollback")
	}
	err := s.exec(ctx, "select pg_advisory_xact_lock(hashtext('"+ledgerTable+"')); create table if not exists "+s.ledger().String()+
		" (id text primary key, flow text not null, target text not null, claim bigint not null, position bigint not null); commit")
	if err != nil {
		return fmt.Errorf("creating %s, where a flow notes what it has written: %w", s.ledger(), err)
	}
	return nil
}

// advance begins the transaction with a number, and holds the ledger's row until it ends.
// If that transaction has been committed already, it begins none.
func (s *sink) advance(ctx context.Context, position int64) (begun bool, err error) {
	if err := s.begin(ctx); err != nil {
		return false, err
	}
	if err := s.exec(ctx, "set local application_name = "+literal(fmt.Sprint(s.applicationPrefix(), s.env.Instance.Claim))); err != nil {
		return false, err
	}
	rows, err := s.rows(ctx, "update "+s.ledger().String()+" set position = position + 1 where id = $1 returning claim, position - 1", s.env.Instance.ID)
	if err != nil {
		return false, err
	}
	var claim uint64
	var committed int64
	if len(rows) > 0 {
		claim, _ = strconv.ParseUint(rows[0][0], 10, 64)
		committed, _ = strconv.ParseInt(rows[0][1], 10, 64)
	}
	switch {
	case claim > s.env.Instance.Claim:
		return false, errFenced
	case claim < s.env.Instance.Claim:
		return false, fmt.Errorf("this save's row in %s has been changed from outside", s.ledger())
	case committed == position-1:
		return true, nil
	case committed == position:
		return false, s.exec(ctx, "rollback")
	}
	return false, s.ledgerMismatch(committed, position-1)
}

func (s *sink) ledgerMismatch(committed, expected int64) error {
	return operator.Fatal(fmt.Errorf("the flow has committed %d transactions to %s, and %s knows of %d: this is another database, or one of the two was restored from a backup. "+
		"Connect to the right one, and nothing is lost or repeated. Otherwise %s", expected, s.name, s.ledger(), committed, operator.RefillAdvice(s.env.Instance.Flow)))
}
