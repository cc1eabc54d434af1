package bus

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestAClusterIsAskedAgainWhenARequestGoesUnanswered(t *testing.T) {
	t.Parallel()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, Cluster: server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: -1}})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	defer s.Shutdown()
	s.ReadyForConnections(time.Minute)
	core, err := nats.Connect(s.ClientURL())
	if err != nil {
		t.Fatal(err)
	}
	defer core.Close()
	asked := 0
	_, err = core.Subscribe("question", func(request *nats.Msg) {
		if asked++; asked > 1 {
			_ = request.Respond(nil)
		}
	})
	if err == nil {
		js, _ := jetstream.New(core)
		err = (&Conn{core: core, js: js}).retry(t.Context(), func(ctx context.Context) error {
			_, err := core.RequestWithContext(ctx, "question", nil)
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}
