package commitloop

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// An edit that mends a save's path or address takes over the service's log as it is. The log says which target
// each save's state was kept for, so whichever instance comes next finds out, and makes the change in a commit.

// targets has the target of each save of a service, by its node.
type targets map[string]plan.Target

func (s *Service) plannedTargets() targets {
	planned := targets{}
	for id, node := range s.nodes {
		if node.IsSink() {
			planned[id] = node.Target()
		}
	}
	return planned
}

// errRedirect ends an instance that has finished an intent with the state of a save's old target.
var errRedirect = errors.New("a save has finished what it had begun before the edit, and starts on its new target")

// redirector is a sink that can take the rows that it holds to another target.
type redirector interface{ Redirect() }

// redirect readies the state of each save whose target has changed, and returns those that hold rows.
// One with an intent keeps its state for now: only with that can it tell how much was published.
func (in *instance) redirect(last *commit, checkpoint *engine.Checkpoint) (holding []string, err error) {
	in.targets = in.plannedTargets()
	for id, target := range in.targets {
		before, known := in.storedTargets[id]
		state := checkpoint.Nodes[id]
		if !known || before == target || state == nil {
			continue
		}
		if _, pending := last.Intents[id]; pending {
			if before.Operator != target.Operator {
				return nil, in.halfway(id)
			}
			in.targets[id] = before
			continue
		}
		// Under its old identity the save might take earlier messages or transactions for its new ones.
		state.Identity = fmt.Sprintf("%.8x", sha256.Sum256([]byte(state.Identity+target.Operator+target.Place)))
		if state.HasRows() {
			holding = append(holding, id)
		} else {
			*state = engine.NodeState{Identity: state.Identity, Owed: state.Owed}
		}
	}
	return holding, nil
}

// redirectHeld tells the sinks that hold rows of their new targets. One that cannot be told keeps its state.
func (in *instance) redirectHeld(holding []string) error {
	for _, id := range holding {
		if sink, ok := in.engine.Operator(id).(redirector); ok {
			sink.Redirect()
		} else if in.storedTargets[id].Operator != in.nodes[id].Operator {
			return in.halfway(id)
		}
	}
	return nil
}

func (in *instance) halfway(id string) error {
	node, before := in.nodes[id], in.storedTargets[id].Operator
	return operator.Fatal(fmt.Errorf("%s: %s has rows from before the edit that only a save as %s can finish; "+
		"save as %[3]s again, to any path that works, and change the format once the flow runs", node.At, node.Name, before))
}
