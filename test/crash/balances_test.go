package crash

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The credits and the debits come by ways of their own, with a different number of operators, from one table and from one stream.
const balancesScript = "load jetstream.`moves` where schema=\"n bigint, account int, amount bigint\" as moves;\n" + `
select account, sum(amount) as balance from moves group by account as balances;
select sum(balance) as total from balances where balance > 0 as credit;
select distinct account, balance from balances where balance <= 0 as overdrawn;
select sum(balance) as total from overdrawn as debit;
select n, amount from moves where amount > 0 as paid;
run moves as Deduplicate.` + "``" + ` where by="n, account" as once;
select coalesce(credit.total, 0) + coalesce(debit.total, 0) as balances,
  coalesce((select sum(amount) from paid), 0) + coalesce((select sum(amount) from once where amount < 0), 0) as amounts,
  (select count(*) from moves) as seen
from credit, debit as sums;
save append sums as jetstream.` + "`out`" + ` where mode="changes" and create="true";`

func TestBalancesAddUpToZeroInEveryRowThroughKills(t *testing.T) {
	l := newLab(t)
	l.Write("flow.byzer", balancesScript)
	l.Publish("moves")
	stopped, stop := context.WithCancel(t.Context())
	total := make(chan int)
	go func() {
		n := 0
		for tick := time.Tick(3 * time.Millisecond); stopped.Err() == nil; <-tick {
			move := fmt.Sprintf(`[{"n":%d,"account":%d,"amount":%d},{"n":%[1]d,"account":%[4]d,"amount":-%[3]d}]`, n, n*7%10, 1+n%90, (n*7+1+n%9)%10)
			if _, err := l.Conn.JetStream().Publish(t.Context(), "moves", []byte(move), jetstream.WithMsgID(fmt.Sprint(n))); err == nil {
				n++
			}
		}
		total <- n
	}()
	for range 8 {
		run, before := l.tidemark("run", "flow.byzer"), l.logMessages.Load()
		for l.logMessages.Load() < before+60 {
			l.letWork(run, never)
		}
		run.kill()
	}
	stop()
	last := fmt.Sprintf(`{"_op":"insert","balances":0,"amounts":0,"seen":%d}`, 2*<-total)
	l.Once(balancesScript)
	changes := l.Read("out")
	if len(changes) < 10 || changes[len(changes)-1] != last {
		t.Fatalf("got %d changes that end with %s, want %s", len(changes), changes[len(changes)-1], last)
	}
	for i, change := range changes {
		if !strings.Contains(change, `"balances":0,"amounts":0,`) || i%2 == 1 && change != strings.Replace(changes[i-1], "insert", "delete", 1) {
			t.Fatalf("change %d is %s, after %s", i, change, changes[max(i-1, 0)])
		}
	}
}
