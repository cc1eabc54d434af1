package runtime

import (
	"context"
	"encoding/json"

	"github.com/tidemark/tidemark/internal/planning/plan"
)

// A flow that is run, and not submitted, is stored without the passwords that its script spells out.
// The script is there at each start, and supplies them.

// changePlan applies a change to the stored plan. One that finds nothing to do leaves the bytes as they are.
func (s *storedFlow) changePlan(change func(*plan.Plan) bool) (*plan.Plan, error) {
	p, err := plan.Decode(s.Plan)
	if err == nil && change(p) {
		s.Plan, err = json.Marshal(p)
	}
	return p, err
}

// forLog is the record as it is written.
func (s storedFlow) forLog() (_ storedFlow, err error) {
	if !s.Submitted {
		_, err = s.changePlan((*plan.Plan).WithholdPasswords)
	}
	return s, err
}

// planBefore is the stored plan, as a submitted one finds it. Workers could not drain it without its passwords.
func (s *storedFlow) planBefore(submitted *plan.Plan) (*plan.Plan, error) {
	return s.changePlan(func(p *plan.Plan) bool { return !s.Submitted && p.TakePasswords(submitted) })
}

// succeed is edit, for a stored plan that needs the passwords of this run's script.
func (f *flow) succeed(ctx context.Context, s *store) (incarnation string, err error) {
	old, err := s.stored.changePlan(func(p *plan.Plan) bool { return p.TakePasswords(f.plan) })
	if err != nil {
		return "", err
	}
	if old.LacksPasswords() { // the script names that server no more, which is no matter once the flow has drained
		if phase, err := storedPhase(ctx, f.logs, s.stored, old); err != nil {
			return "", err
		} else if phase >= stopped {
			return s.move(ctx, f.DB.Scratch, old, f.plan)
		}
	}
	return f.edit(ctx, s)
}
