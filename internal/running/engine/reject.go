package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/sift"
	"github.com/tidemark/tidemark/pkg/operator"
)

// markPayloadRows is the most rows of a rejected mark that are read for its payload.
const markPayloadRows = 50_000

// Reject is a reject as it is published.
type Reject struct {
	Table string `json:"table"`
	// Operator is the ID of the node, unless that is the table's name.
	Operator string          `json:"operator,omitempty"`
	Reason   operator.Reason `json:"reason"`
	Error    string          `json:"error"`
	Origin   operator.Origin `json:"origin"`
	// Mark and Rows are set when a whole mark was rejected; the payload is then a row a line.
	Mark      int64  `json:"mark,omitempty"`
	Rows      int64  `json:"rows,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
	Payload   []byte `json:"-"`
	// Row is set where the payload is the message behind a row which has other columns.
	Row json.RawMessage `json:"row,omitempty"`
	// IsRow says that the payload is a row as JSON, and not what the source was given.
	IsRow bool `json:"-"`
}

// Blame makes the reject that of a node.
func (r *Reject) Blame(node *plan.Node) {
	if r.Table, r.Operator = node.Name, node.ID; strings.EqualFold(node.ID, node.Name) {
		r.Operator = ""
	}
}

// ParseReject reads what [Reject.JSON] gave, in any release.
func ParseReject(encoded []byte) (Reject, error) {
	var message struct {
		Reject
		Text   string `json:"payload"`
		Binary []byte `json:"payloadBase64"`
	}
	err := json.Unmarshal(encoded, &message)
	message.Payload = append(message.Binary, message.Text...)
	return message.Reject, err
}

// JSON is the reject in at most limit bytes. The payload is cut short if it has to be.
func (r Reject) JSON(limit int) ([]byte, error) {
	isText := utf8.Valid(r.Payload)
	for {
		message := struct {
			Reject
			Text   *string `json:"payload,omitempty"`
			Binary []byte  `json:"payloadBase64,omitempty"`
		}{Reject: r, Binary: r.Payload}
		if isText {
			message.Text, message.Binary = new(strings.ToValidUTF8(string(r.Payload), "")), nil
		}
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(message); err != nil {
			return nil, err
		}
		if encoded.Len() <= limit || len(r.Payload)+len(r.Error) == 0 {
			return []byte(strings.TrimSuffix(encoded.String(), "\n")), nil
		}
		if r.Row, r.Truncated = nil, true; len(r.Error) > len(r.Payload) {
			r.Error = strings.ToValidUTF8(r.Error[:len(r.Error)/2], "")
		} else {
			r.Payload = r.Payload[:min(len(r.Payload)*9/10, limit)]
		}
	}
}

// Where spells an origin for a person, or gives "".
func Where(origin operator.Origin) string {
	switch {
	case origin.Subject != "":
		return fmt.Sprintf("message %d on %s", origin.Sequence, origin.Subject)
	case origin.Line > 0:
		return fmt.Sprintf("%s:%d", origin.File, origin.Line)
	}
	return origin.File
}

func (s *step) Reject(r operator.Reject) error {
	return s.reject(Reject{Reason: r.Reason, Origin: r.Origin, Payload: r.Payload, Truncated: r.Truncated}, r.Err)
}

func (s *step) reject(r Reject, why error) error {
	r.Error = plainMessage(why)
	r.Blame(s.node.Node)
	if !s.node.Strict || s.isRetry {
		s.rejects = append(s.rejects, r)
		return nil
	}
	message := r.Error
	if where := Where(r.Origin); where != "" && (r.Origin.File == "" || !strings.Contains(message, r.Origin.File)) {
		message = where + ": " + message
	}
	return operator.Fatal(errors.New(message + `; mend it, or set onError="reject" on the load to go on without it`))
}

// plainMessage leaves out DuckDB's echo of SQL that the user did not write.
func plainMessage(err error) string {
	return fmt.Sprint(bounded.WithoutEcho(err))
}

func (s *step) RejectRows(ctx context.Context, query string, reason operator.Reason, why error) error {
	return s.eachRow(ctx, query, "0", func(_ int64, row []byte, origin operator.Origin) error {
		return s.rejectRow(row, origin, reason, why)
	})
}

func (s *step) rejectRow(row []byte, origin operator.Origin, reason operator.Reason, why error) error {
	s.rejectedRows++
	return s.reject(Reject{Reason: reason, Origin: origin, Payload: row, IsRow: true}, why)
}

var _ batch.Effects = (*step)(nil)

func (s *step) RejectEach(ctx context.Context, rows string, refusals []operator.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	byRow := make(map[int64]operator.Refusal, len(refusals))
	for _, refusal := range refusals {
		byRow[refusal.Number] = refusal
	}
	query := "from " + rows + " where " + batch.RowIn(batch.Numbers(refusals)) + " order by " + operator.RowColumn
	return s.eachRow(ctx, query, operator.RowColumn, func(number int64, row []byte, origin operator.Origin) error {
		return s.rejectRow(row, origin, byRow[number].Reason, byRow[number].Err)
	})
}

func (s *step) RejectMark(ctx context.Context, mark int64, query string, reason operator.Reason, why error) error {
	return s.rejectMarks(ctx, query, strconv.FormatInt(mark, 10), []operator.Refusal{{Number: mark, Reason: reason, Err: why}})
}

func (s *step) RejectMarks(ctx context.Context, rows string, refusals []operator.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	query := "from " + rows + " where " + batch.MarkIn(batch.Numbers(refusals)) + " order by " + operator.RowColumn
	return s.rejectMarks(ctx, query, operator.MarkColumn, refusals)
}

// rejectMarks makes one reject of each refused mark. markOfRow is SQL that says whose a row of the query is.
func (s *step) rejectMarks(ctx context.Context, query, markOfRow string, refusals []operator.Refusal) error {
	rejects := make(map[int64]*Reject, len(refusals))
	for _, refusal := range refusals {
		rejects[refusal.Number] = &Reject{Reason: refusal.Reason, Mark: refusal.Number}
	}
	var mark, count int64
	var large []int64
	err := s.DB.Each(ctx, "select "+markOfRow+"::bigint, count(*) from ("+query+"\n) group by 1", []any{&mark, &count}, func() error {
		rejects[mark].Rows = count
		if count > markPayloadRows {
			rejects[mark].Truncated = true
			large = append(large, mark)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A large mark is read on its own, as only its first rows are wanted.
	small := "true"
	var reads []string
	for _, mark := range large {
		small += fmt.Sprintf(" and %s != %d", markOfRow, mark)
		reads = append(reads, fmt.Sprintf("from (%s\n) where %s = %d limit %d", query, markOfRow, mark, markPayloadRows))
	}
	for _, read := range append(reads, "from ("+query+"\n) where "+small) {
		err := s.eachRow(ctx, read, markOfRow, func(mark int64, row []byte, origin operator.Origin) error {
			r := rejects[mark]
			if len(r.Payload) == 0 {
				r.Origin = origin
			}
			r.Payload = append(append(r.Payload, row...), '\n')
			return nil
		})
		if err != nil {
			return err
		}
	}
	if s.failed == nil {
		s.failed = map[int64]bool{}
	}
	for _, refusal := range refusals {
		r := rejects[refusal.Number]
		s.failed[r.Mark], s.rejectedRows = true, s.rejectedRows+r.Rows
		if err := s.reject(*r, fmt.Errorf("mark %d: %w", r.Mark, refusal.Err)); err != nil {
			return err
		}
	}
	return nil
}

func (s *step) Failures(ctx context.Context, rows, by string, query func(rows string) string) ([]operator.Refusal, error) {
	return sift.Failures(ctx, s.DB, rows, by, query)
}

// eachRow visits the rows of a query over an input as JSON, without the columns that were never read.
// Each comes with the value of number, a BIGINT expression.
func (s *step) eachRow(ctx context.Context, query, number string, visit func(int64, []byte, operator.Origin) error) error {
	described, err := s.DB.Describe(ctx, query)
	if err != nil {
		return err
	}
	table := operator.Table{}
	for _, column := range described {
		if !strings.HasPrefix(column.Name, operator.HiddenPrefix) {
			table.Schema = append(table.Schema, column)
		}
	}
	if len(s.node.Inputs) == 1 {
		table.Unused = s.node.Inputs[0].Unused
	}
	object, origin := "'{}'", "null"
	if used := table.Used(); len(used) > 0 {
		object = rowjson.Object(used, s.node.env.Zone)
	}
	if _, ok := described.Find(operator.OriginColumn); ok {
		origin = "to_json(" + operator.OriginColumn + ")::varchar"
	}
	if _, ok := described.Find(operator.WeightColumn); ok {
		// A row that is deleted was rejected when it was inserted.
		query = "select *, unnest(range(" + operator.WeightColumn + ")) from (" + query + "\n)"
	}
	var n int64
	var row, originJSON string
	read := "select " + number + "::bigint, (" + object + ")::varchar, coalesce(" + origin + ", '{}') from (" + query + "\n)"
	return s.DB.Each(ctx, read, []any{&n, &row, &originJSON}, func() error {
		var origin operator.Origin
		if err := json.Unmarshal([]byte(originJSON), &origin); err != nil {
			return err
		}
		return visit(n, []byte(row), origin)
	})
}

func (s *step) Refuse(ctx context.Context, rows string, refusals []operator.Refusal) (string, error) {
	return batch.Refuse(ctx, s.Step, rows, refusals)
}

func (s *step) Screen(ctx context.Context, rows string, reason operator.Reason, why string) (string, error) {
	return batch.Screen(ctx, s.Step, rows, reason, why)
}

func (s *step) Sift(ctx context.Context, rows string, work operator.Work) (string, error) {
	return batch.Sift(ctx, s.Step, rows, work)
}
