package scripttest

import (
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/pkg/operator"
)

// reject is the part of a published reject that is the same in every run and every release.
type reject struct {
	Table   string          `json:"table"`
	Reason  operator.Reason `json:"reason"`
	Origin  operator.Origin `json:"origin"`
	Payload string          `json:"payload,omitempty"`
	Binary  string          `json:"payloadBase64,omitempty"`
	Mark    int64           `json:"mark,omitempty"`
	// Error is shown, and not compared.
	Error string `json:"error,omitempty"`
}

func (t *testRun) collectRejects(ctx context.Context) error {
	stored := sync.OnceValue(t.storedObjects)
	for _, flow := range t.flows {
		messages, err := commitloop.StoredRejects(ctx, t.logs, flow, math.MaxUint64)
		if err != nil {
			return err
		}
		for _, message := range messages {
			if err := t.addReject(message.Data, stored()); err != nil {
				return err
			}
		}
	}
	return nil
}

// storedObjects has the messages of one row that JetStream would hold, and that a flow would
// fetch as the payload of that row's reject. One on which two fixtures disagree is empty.
func (t *testRun) storedObjects() map[operator.Origin]string {
	stored := map[operator.Origin]string{}
	for _, in := range t.inputs {
		if in.footprint.Subjects == nil || in.spec.StreamSet {
			continue
		}
		datasets, _ := in.datasets() // a load that was never used may have no fixture
		for _, message := range slices.Concat(datasets...) {
			origin, text := operator.Origin{Subject: message.Place, Sequence: message.Position}, string(message.Data)
			if other, clash := stored[origin]; clash && other != text || !json.Valid(message.Data) || !strings.HasPrefix(strings.TrimSpace(text), "{") {
				text = ""
			}
			stored[origin] = text
		}
	}
	return stored
}

func (t *testRun) addReject(published []byte, stored map[operator.Origin]string) error {
	var r reject
	if err := json.Unmarshal(published, &r); err != nil {
		return err
	}
	if r.Mark == 0 && stored[r.Origin] != "" && r.Reason != operator.Undecodable && r.Reason != operator.WrongType {
		r.Payload = stored[r.Origin]
	}
	// A file goes by a name that does not depend on the working folder.
	if r.Origin.File != "" {
		file, inside := strings.CutPrefix(absolute(r.Origin.File), absolute(t.Folder)+"/")
		r.Origin.File = file
		if !inside {
			r.Origin.File = filepath.Base(file)
		}
	}
	note := r.Error
	r.Error = ""
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	t.outputs[rejected].rows = append(t.outputs[rejected].rows, row{json: strings.TrimSpace(line.String()), note: note})
	return err
}
