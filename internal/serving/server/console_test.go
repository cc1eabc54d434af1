package server_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// rewrite runs another script in the first cell.
func (p *page) rewrite(script string) {
	p.press("1", chromedp.ModifierAlt)
	eventually(p.t, "the cell", func() bool {
		return p.eval("(e => (e?.focus(), e?.select(), e === document.activeElement))(document.querySelector(%q))", cell(1, "textarea")) == "true"
	})
	p.paste(script)
	p.press(kb.Enter, chromedp.ModifierCtrl)
}

func TestMendingAFlowInBrowser(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	p := openPage(t)
	p.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(s.url+"/?access_token=alice-token"))
	p.shows("#files", "Upload files")
	for _, step := range []func(*page, *site){lookAtTable, retryRejects, watchRebuild, rebuildPartly} {
		step(p, s)
		p.hasNoMarkup()
	}
}

const salesFiles = `json.´/inbox´ where watch="true" and settle="0" and schema="shop string, item string, n int"`

func lookAtTable(p *page, s *site) {
	sales := fmt.Sprintf(`{"shop": %q, "item": "x", "n": 7}`+"\n", markup)
	s.write("users/alice/inbox/1.json", sales)
	for n := range 1200 {
		sales += fmt.Sprintf(`{"shop": "shop %d", "item": "y", "n": 1}`+"\n", n)
	}
	s.write("users/alice/inbox/2.json", sales)
	p.rewrite(totalsFlow(salesFiles, "shop"))
	s.as("alice").gives("load flow.´totals.totals´ as t; select sum(total) as n from t as c;", `[{"n":1214}]`)
	p.activate(cell(1, ".note a"))
	p.activate(`#tables [data-key="totals"]`)
	p.shows("#table .bar", "1,201 rows; the first 1,000 are kept")
	p.shows("#table-load", "load flow.`totals.totals` as t;")
	p.shoot("table")
	p.activate("#table-close")
}

func retryRejects(p *page, s *site) {
	s.write("users/alice/inbox/3.json", markup+"\n")
	p.shows("#retry-now", "Retry 1")
	p.activate("#retry-now")
	p.shows("#retried", "1 reject of sales, for decode: handed to the flow")
	p.shows("#rejects pre", markup+"\n|"+markup)
	p.shoot("retry")
}

func watchRebuild(p *page, s *site) {
	p.activate("#stop-or-resume")
	p.shows("#flow-state", "stopped")
	// This one never gets past its lookup.
	p.rewrite("select max(sleep_ms(100)) as nap from range(1000000) as naps;\n" + strings.Replace(totalsFlow(salesFiles, "item"), "from sales", "from sales cross join naps where nap is null", 1))
	p.shows(cell(1, ".error"), "rebuild=true")
	p.shoot("refused")
	p.activate(cell(1, `[data-key="rebuild"]`))
	p.shows(cell(1, ".submission dl"), "Gets the differences")
	p.shows(cell(1, ".progress"), "Rebuilding")
	p.shoot("rebuilding")
	s.as("alice").do("GET", "/runningjobs").has(200, `"rebuild":{"read":0`)
	p.activate(cell(1, ".note a"))
	p.shows("#rebuild", "stays stopped until the takeover")
	p.shows("#flows .badge", "rebuild|stopped")
	p.shows("#stop-or-resume", "Resume")
	p.shoot("held-rebuild")

	// No real rebuild stands still at these stages.
	for status, want := range map[string]string{
		"read: 1500, left: 4500, secondsLeft: 170":     "Rebuilding1,500 of 6,000 read, about 3 min left",
		"read: 9, left: 0, takingOver: true":           "Taking over",
		"read: 0, left: 0, waitsFor: '" + markup + "'": "It waits for " + markup,
	} {
		p.eval("import('./static/rebuild.js').then(module => document.querySelector('#rebuild').replaceChildren(module.drawRebuild({rebuild: {%s}})))", status)
		p.shows("#rebuild", want)
	}
}

func rebuildPartly(p *page, s *site) {
	must(p.t, os.Remove(s.write("users/alice/inbox/1.json", "")))
	p.rewrite(totalsFlow(salesFiles, "item"))
	p.activate(cell(1, `[data-key="rebuild"]`))
	p.shows(cell(1, ".submission"), "The rebuild that was going on is withdrawn")
	p.shows(cell(1, ".offer"), "lose what the missing messages had added")
	p.shoot("partial")
	p.activate(cell(1, `[data-key="partial"]`))
	p.shows(cell(1, ".sequel"), "The rebuild has ended")
	p.activate(cell(1, ".note a"))
	p.activate(`#tables [data-key="totals"]`)
	p.shows("#table td", "y|1200")
}
