package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// withRelatedTables lists the relation that $1 names and all that may hold its rows: partitions, tables that inherit from it, and what a view reads.
const withRelatedTables = `with recursive behind(id) as (select to_regclass($1)::oid union select next from behind, lateral (
		select inhrelid from pg_inherits where inhparent = id union all
		select refobjid from pg_rewrite rule join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, rule.oid, 'pg_class'::regclass)
		where ev_class = id) as more(next)) `

// beforeEachRow is the condition for a trigger that can change a row.
const beforeEachRow = "tgtype & 3 = 3"

// readTraits finds out what bears on an upsert, of the table and all that may hold its rows.
func (t *target) readTraits(ctx context.Context) error {
	rows, err := t.rows(ctx, withRelatedTables+`select
		exists (select from behind, lateral (select attcollation from pg_attribute where attrelid = id
			union all select unnest(indcollation) from pg_index where indrelid = id) as used(c)
			where c != 0 and not (select collisdeterministic from pg_collation where oid = c)),
		exists (select from behind join pg_trigger on tgrelid = id where `+beforeEachRow+`),
		has_table_privilege(to_regclass($1), 'delete')`, t.name)
	if err == nil {
		t.nondeterministicCollation, t.rewritesRows, t.mayDelete = rows[0][0] == "t", rows[0][1] == "t", rows[0][2] == "t"
	}
	return err
}

// requireLogged refuses a table that a crash of the server would empty, after the flow has let go of its rows.
func (c *conn) requireLogged(ctx context.Context, name tableName) error {
	rows, err := c.rows(ctx, withRelatedTables+`select id::regclass from behind
		where (select relkind = 'r' and relpersistence != 'p' from pg_class where oid = id) order by 1 limit 1`, name)
	if err != nil || len(rows) == 0 {
		return err
	}
	return operator.Fatal(fmt.Errorf("a flow cannot write to %s: table %s is unlogged, so a crash of PostgreSQL would empty it, and the flow could not write its rows again. "+
		"In PostgreSQL, run: alter table %[2]s set logged", name, rows[0][0]))
}

// checkRowsFault looks into a refusal that may come from columns that the script does not write. Every row would meet
// that one, so it returns the error to stop or wait with. It returns nil if the row is at fault.
func (t *target) checkRowsFault(ctx context.Context, refused error) error {
	said, _ := errors.AsType[serverError](refused)
	question := [...]string{said.Code, said.SchemaName, said.TableName, said.ColumnName, said.ConstraintName}
	if t.rowsFaults[question] {
		return nil
	}
	t.rowsFaults[question] = true
	written, _ := json.Marshal(namesOf(t.columns))
	switch {
	case said.Code == outOfRange: // a sequence may go further than the column that it fills
		rows, err := t.rows(ctx, `select seqrelid::regclass from pg_attrdef d join pg_attribute on (attrelid, attnum) = (adrelid, adnum)
			join pg_depend on (classid, objid, refclassid) = ('pg_attrdef'::regclass, d.oid, 'pg_class'::regclass) join pg_sequence on seqrelid = refobjid
			where adrelid = to_regclass($1) and not $2::jsonb ? attname
			and case when has_sequence_privilege(seqrelid, 'select, usage') then pg_sequence_last_value(seqrelid) end >
				case (select coalesce(nullif(typbasetype, 0), oid) from pg_type where oid = atttypid) when 'int2'::regtype then 32767 when 'int4'::regtype then 2147483647 end`, t.name, string(written))
		if err != nil || len(rows) == 0 {
			return err
		}
		return operator.Blocked(exhausted(rows[0][0])+", whose column needs a wider type", refused)
	case said.class() != "23" || said.TableName == "":
		return nil
	}
	rows, err := t.rows(ctx, withRelatedTables+`select string_agg(attname, ', ') from behind join pg_class c on c.oid = id join pg_attribute on attrelid = id
		where (relname, relnamespace) = ($3, (select oid from pg_namespace where nspname = $4))
		and (attname = $5 or attnum in (select unnest(conkey) from pg_constraint where conrelid = id and conname = $6))
		and (select relkind from pg_class where oid = to_regclass($1)) != 'v' and not exists (select from pg_trigger where tgrelid = id and `+beforeEachRow+`)
		having bool_and(attgenerated = '' and not $2::jsonb ? attname)`,
		t.name, string(written), said.TableName, said.SchemaName, said.ColumnName, said.ConstraintName)
	switch {
	case err != nil || len(rows) == 0:
		return err
	case said.Code == notNullViolation:
		return operator.Fatal(fmt.Errorf("table %s needs a value in column %s, which the script does not write; add it to the select, or give the column a default. %w",
			t.name, rows[0][0], refused))
	}
	return operator.Blocked(fmt.Sprintf("a default of column %s of table %s that meets the constraint %s; if it comes from a sequence, move that on with setval",
		rows[0][0], t.name, said.ConstraintName), refused)
}
