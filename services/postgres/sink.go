package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	sinkTimeout   = 5 * time.Minute
	intentVersion = 1
	// setLockTimeout ends a wait for a lock, so that the flow's status can tell of it. The sink then tries again.
	setLockTimeout = "set local lock_timeout = '3s';"
	// rowSize is a guess at the bytes of a rendered row.
	rowSize = 512
)

// sink writes a flow's rows exactly once, a step to a transaction. Prepare does the writing, and so
// learns which rows the table refuses while they can still be rejected; Publish only commits. After a
// crash Publish finds in the ledger whether that commit happened, and otherwise writes the rows again.
type sink struct {
	*target
	state sinkState
	// pending says that Prepare has left its transaction open.
	pending bool
	// checked says that this instance has looked at the table.
	checked bool
}

type sinkState struct {
	// Started says that the save mode has been applied, and Ignoring that it said to write nothing.
	Started  bool `msgpack:"started"`
	Ignoring bool `msgpack:"ignoring"`
	// Replacing says that the old rows are still there, and go when the first new ones come.
	Replacing bool `msgpack:"replacing"`
	// Position counts the transactions.
	Position int64 `msgpack:"position"`
}

// transaction is an intent's Data. Its File has the rows, if there are any.
type transaction struct {
	Version  int   `msgpack:"version"`
	Position int64 `msgpack:"position"`
	Replace  bool  `msgpack:"replace"`
	// Parts divides the file of a changing table.
	Parts []part `msgpack:"parts,omitempty"`
}

// planSink does not connect: a flow starts while its database is down, and waits for it.
func planSink(_ context.Context, env *operator.Env, node *operator.Node) error {
	if !strings.Contains(node.Options["url"], "${env.") {
		if _, err := configure(node.Options); err != nil {
			return err
		}
	}
	_, err := newTarget(env, node, node.Inputs[0])
	return err
}

func newSink(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Sink, error) {
	t, err := newTarget(env, node, node.Inputs[0])
	if err != nil {
		return nil, operator.Fatal(err)
	}
	if err := t.connect(ctx); err != nil {
		return nil, err
	}
	t.timeout, t.settings = cmp.Or(t.timeout, sinkTimeout), setLockTimeout+t.settings
	s := &sink{target: t}
	if err := s.takeOver(ctx); err != nil {
		_ = t.Close()
		return nil, err
	}
	return s, nil
}

func (s *sink) State() any { return &s.state }

// checkTable applies the save mode on a fresh start, and refuses a table that could lose rows before any row has come.
func (s *sink) checkTable(ctx context.Context) (missing bool, err error) {
	if !s.state.Started {
		wanted, exists, err := s.applySaveMode(ctx)
		if err != nil {
			return false, err
		}
		s.state = sinkState{Started: true, Ignoring: !wanted, Replacing: exists && s.mode() == operator.Overwrite}
		missing = !exists
	}
	if dropsIt := s.state.Replacing && !s.node.Options.Bool("truncate"); dropsIt || s.state.Ignoring {
		return missing, nil
	}
	return missing, s.requireLogged(ctx, s.name)
}

func (s *sink) Prepare(ctx context.Context, step *operator.Step) (intent operator.Intent, err error) {
	in, missing := step.In[0], false
	if !s.checked {
		if err := s.withRollback(ctx, func() (err error) { missing, err = s.checkTable(ctx); return err }); err != nil {
			return intent, err
		}
		s.checked = true
	}
	// Beside rows, there is a table to create at the start, or one to empty at the end of an empty input.
	// A changing table that has no rows yet is an answer too.
	table := s.node.Inputs[0]
	needed := missing || s.state.Replacing && (in.End || table.Changing)
	if s.state.Ignoring || in.Count == 0 && !needed {
		return intent, nil
	}
	next := transaction{Version: intentVersion, Position: s.state.Position + 1, Replace: s.state.Replacing}
	if begun, err := s.advance(ctx, next.Position); err != nil {
		return intent, err
	} else if !begun {
		return intent, s.ledgerMismatch(next.Position, s.state.Position)
	}
	if err := s.open(ctx, next.Replace); err != nil {
		return intent, err
	}
	if in.Count > 0 && (table.Changing || table.Upserts) {
		intent.File, next.Parts, err = s.writeChanges(ctx, step)
	} else if in.Count > 0 {
		intent.File, err = s.write(ctx, step)
	}
	if err != nil {
		return intent, err
	}
	if intent.File == "" && !needed {
		return intent, s.exec(ctx, "rollback")
	}
	// A partition may have been added since the start. Those that got rows are locked by now.
	if err := s.requireLogged(ctx, s.name); err != nil {
		return intent, err
	}
	if err := s.env.CrashPoint("rows copied"); err != nil {
		return intent, err
	}
	s.state.Position, s.state.Replacing, s.pending = next.Position, false, true
	intent.Data, err = msgpack.Marshal(next)
	return intent, err
}

func (s *sink) Publish(ctx context.Context, intent operator.Intent) error {
	if !s.pending {
		if begun, err := s.repeat(ctx, intent); err != nil || !begun {
			return err
		}
	}
	s.pending = false
	return s.exec(ctx, "commit")
}

// repeat does again what an earlier instance prepared, unless that instance got to commit it.
func (s *sink) repeat(ctx context.Context, intent operator.Intent) (begun bool, err error) {
	var stored transaction
	if err := msgpack.Unmarshal(intent.Data, &stored); err != nil || stored.Version != intentVersion {
		return false, operator.Fatal(fmt.Errorf("a stored transaction for %s is not of format %d; run the version of Tidemark that stored it", s.name, intentVersion))
	}
	if begun, err := s.advance(ctx, stored.Position); err != nil || !begun {
		return false, err
	}
	if err := s.open(ctx, stored.Replace); err != nil || intent.File == "" {
		return true, err
	}
	if refused, err := s.putPartsAgain(ctx, intent.File, stored.Parts); refused != nil {
		// Their marks are logged as ok, so the rows can neither be rejected nor left out.
		return false, operator.Fatal(fmt.Errorf("table %s took some rows before a restart and refuses them now, when it is too late to reject them: %w. "+
			"Nothing is lost. Let the table take them, by deleting the row that they clash with or by lifting the constraint for a moment; "+
			"then run the script again, or wait for a worker's next try", s.name, refused))
	} else if err != nil {
		return false, err
	}
	return true, s.env.CrashPoint("rows copied again")
}
