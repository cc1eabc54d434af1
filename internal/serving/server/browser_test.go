package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/xuri/excelize/v2"
)

// markup must show as text wherever it lands.
const markup = `<img src=x onerror=alert(1)>`

func cell(n int, selector string) string { return fmt.Sprintf(".cell:nth-child(%d) %s", n, selector) }

// enter runs a script in the cell that has the focus, and goes on to the next.
func (p *page) enter(script string) {
	p.paste(script)
	p.press(kb.Enter, chromedp.ModifierShift)
}

func (p *page) hasNoMarkup() {
	p.t.Helper()
	if images := p.eval("document.querySelectorAll('.page img, dialog img').length"); images != "0" {
		p.t.Errorf("a user's text has become %s elements", images)
	}
}

func TestInBrowser(t *testing.T) {
	s := serve(t, "")
	p := openPage(t)
	link := s.printed(`(http://\S+access_token=\w+)`)
	p.do(chromedp.Navigate(link))
	p.shows("#files", "Upload files")
	for _, step := range []func(*page, *site){runCellsOnWorkbook, editCells, keepNotebook, watchFlow, showMarkupAsText, downloadAllRows, redrawChangingTable} {
		step(p, s)
		p.hasNoMarkup()
	}

	p.shows("#saved", "Saved") // until then the page asks before it is left
	p.eval("localStorage.clear()")
	p.do(chromedp.Navigate(link))
	p.shows("#login-error", "has been used")
	p.shoot("login")
}

func runCellsOnWorkbook(p *page, s *site) {
	book, path := excelize.NewFile(), filepath.Join(s.folder, "hello_world.xlsx")
	for i, row := range [][]any{
		{"hello", "name", "visits", "orders"}, {"world", "yes", 120, 31}, {"привет", "yes", 95, 44}, {"hei", "yes", 64, 12}, {"hola", "yes", 141, 58},
		{markup, "no", 9, 3}, {"=1+1", "no", -10, 2},
	} {
		must(p.t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row))
	}
	must(p.t, book.SaveAs(path))
	p.eval("window.prompt = () => 'example-data/excel'")
	p.activate("#new-folder")
	p.shows("#files", "/example-data/excel")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("#upload"), []string{path}))
	p.shows("#files", "hello_world.xlsx")

	p.eval("document.querySelector('textarea').focus()")
	p.enter("load excel.´./example-data/excel/hello_world.xlsx´\nwhere header=\"true\"\nas hello_world;")
	p.enter(`select hello from hello_world where name="yes" as table1;`)
	p.enter("select * from table1 as output;")
	p.shows(cell(3, "td:first-child"), "world|привет|hei|hola")
	p.shows(cell(1, "td:first-child"), markup)
	p.shows(cell(2, ".keyword"), "select|from|where|as")
	p.activate(cell(3, "th button"))
	p.shows(cell(3, "td:first-child"), "hei|hola|world|привет")
	p.activate(`#catalog [data-key="output"]`)
	p.shows("#catalog .lineage b", "output|table1|hello_world")
	p.shows("#catalog .columns", "hellostring")
	p.shoot("cells")

	p.activate(cell(1, `[data-key="CSV"]`))
	if csv := p.downloaded("result.csv"); !strings.Contains(csv, `"'=1+1","no",-10,2`) {
		p.t.Errorf("a formula must be text, and a number a number:\n%s", csv)
	}

	p.eval("document.querySelector(%q).focus()", cell(4, "textarea"))
	p.enter("select hello, int(visits) as visits, int(orders) as orders\nfrom hello_world order by 2 desc as totals;")
	p.activate(cell(4, `[data-key="Line"]`))
	p.shows(cell(4, "circle"), "hola\nvisits: 141")
	p.shoot("line")
	p.activate(cell(4, `[data-key="Bar"]`))
	p.do(chromedp.Click(chromedp.CSS(cell(4, `[data-key="y-1"]`))))
	p.shows(cell(4, "rect"), markup+"\norders: 3")
	p.eval("document.querySelector(%q).scrollIntoView()", cell(3, ""))
	p.shoot("chart")
}

func editCells(p *page, _ *site) {
	complete := func(typed, suggestion string) {
		p.press(typed)
		p.shows(".suggestions:not([hidden]) [aria-selected=true] span", suggestion)
		p.shoot("completion")
		p.press(kb.Tab)
	}
	p.eval("document.querySelector(%q).focus()", cell(5, "textarea"))
	complete("load ex", "excel")
	p.paste("example-data/excel/hello_world.xlsx")
	p.press(kb.End)
	complete(" where hea", "header")
	p.press("true" + kb.End + " as again;" + kb.Enter)
	complete("select nope from hello_w", "hello_world")
	complete(" order by vis", "visits")
	p.press(" as t;")
	p.shows(cell(5, "textarea"), quoted("load excel.´example-data/excel/hello_world.xlsx´ where header=\"true\" as again;\nselect nope from hello_world order by visits as t;"))
	p.press(kb.Enter, chromedp.ModifierCtrl)
	p.shows(cell(5, ".line:nth-child(2).failed .wrong"), "nope")
	p.shows(cell(5, ".error"), "nope")
	p.shoot("error")
}

func keepNotebook(p *page, _ *site) {
	p.activate("#export")
	if script := p.downloaded("Notebook 1.byzer"); !strings.Contains(script, "as table1;\n\nselect * from table1 as output;") {
		p.t.Errorf("the script is:\n%s", script)
	}
	p.do(chromedp.Reload())
	p.shows(cell(4, "textarea"), "as totals;")
	p.activate(cell(4, ".run"))
	p.shows(cell(4, "rect"), "hola\norders: 58")
}

const ordersFlow = `set flowName = "orders";
load jetstream.´orders.new´ where schema="id int, shop string, amount double, ts timestamp" and eventTime="ts" as orders;
process batch(input) where schedule="serial" begin
  run input as AddWaterMark.´´ as marked;
  run marked as AddWaterMarkVariable.´´ where shop="min(shop)" as named;
end;
run orders as batch.´´ as batches;
select getWMV('shop') as shop, count(*) as n from batches as receipt;
save append batches as parquet.´lake/orders´ where name="store";
save append receipt as jetstream.´receipts´ where trigger="store";`

func order(id int, shop string) string {
	return fmt.Sprintf(`{"id": %d, "shop": %q, "amount": 12.5, "ts": "2026-01-31T08:00:%02dZ"}`+"\n", id, shop, id%60)
}

func watchFlow(p *page, s *site) {
	p.activate("#new-notebook")
	p.shows("#notebook-name", "Notebook 2")
	p.enter(ordersFlow)
	p.shows(cell(1, ".note"), "The flow orders is submitted")
	p.enter("select id, shop from orders as latest;")
	for id, shop := range []string{"Oslo", "Bergen"} {
		s.command(order(id, shop), "publish", "orders.new")
		p.shows(cell(2, "td"), shop)
	}
	p.enter("select 'free' as catalog as meanwhile;")
	p.shows(cell(3, "td"), "free")
	p.shoot("stream")
	p.activate(cell(2, ".run"))
	p.shows(cell(2, ".note"), "Stopped")
	eventually(p.t, "the stream's job to end", func() bool {
		return !strings.Contains(client{s, p.eval("localStorage.token")}.do("GET", "/runningjobs").body, `"script"`)
	})

	const source, sink = `[data-key="node orders"]`, `[data-key="node store"]`
	p.activate(cell(1, ".note a"))
	p.shows(sink+" .rows", "2 out")
	s.command(strings.Repeat(order(30, "Tromsø"), 500)+`{"id": "A-17", "shop": "Bergen"}`, "publish", "orders.new")
	p.shows(sink+" .rows", "502 out")
	p.shows(source+" .bad", "1")
	p.shows(source+" .waits", "08:00:30 waits for events from orders.new")
	p.shows("#rejects pre", `{"id": "A-17", "shop": "Bergen"}`)
	p.shows("#marks", "shop Tromsø")
	p.shows(".edge.trigger", "trigger")
	p.shows(".process", "batchserial")
	p.shoot("console")

	p.activate(source)
	p.press(kb.ArrowDown + kb.ArrowDown + kb.Enter)
	p.shows(".folded:focus", "batches: 2 operators")
	p.shoot("folded")
	p.activate("#stop-or-resume")
	p.shows("#flow-state", "stopped")
	p.activate("#stop-or-resume")
	p.shows("#flow-state", "running")
}

func showMarkupAsText(p *page, s *site) {
	s.command(order(40, markup)+markup, "publish", "orders.new")
	p.shows("#rejects pre", markup)
	p.shows("#marks", markup)

	s.write("users/admin/"+markup, "")
	p.press("1", chromedp.ModifierAlt)
	p.shows("#files", markup)
	p.eval("document.querySelector('#notebook-name').select()")
	p.paste(markup)
	p.press(kb.Enter)
	p.shows("#notebooks", markup)
	p.activate("#add-cell")
	p.enter(strings.ReplaceAll(`!println "§"; select id as ´§´ from orders as ´§´; set flowName = "§"; save append ´§´ as jetstream.´copy´;`, "§", markup))
	p.enter("select 1 as ´" + markup + "´ as named;")
	p.enter("select * from ´no" + markup + "´ as missing;")
	for _, place := range []string{".log", ".note a", "th", ".error", "#catalog summary", ".copy"} {
		p.shows(place, markup)
	}
	p.hasNoMarkup()
	p.press("2", chromedp.ModifierAlt)
	p.activate(`#flows [data-key^="@admin/<"]`)
	for _, place := range []string{"#flows", "#flow-name", "#graph"} {
		p.shows(place, markup)
	}
}

func downloadAllRows(p *page, _ *site) {
	p.press("1", chromedp.ModifierAlt)
	p.activate("#add-cell")
	p.enter(`select id as n, "=1" as formula from range(6433) r(id) as many;`)
	const last = ".cell:nth-last-child(2) "
	p.shows(last+".bar", "only the first 5,000 rows are shown")
	for _, want := range []string{"0,\"'=1\"\r\n1,", "0,\"'=1\"\r\n1,", "6432,\"'=1\"\r\n6431,"} {
		must(p.t, os.Remove(filepath.Join(p.downloads, "result.csv")))
		p.activate(last + `[data-key="CSV"]`)
		csv := p.downloaded("result.csv")
		if lines := strings.Count(csv, "\r\n"); lines != 6434 || !strings.HasPrefix(csv, "\ufeff\"n\",\"formula\"\r\n"+want) {
			p.t.Errorf("got %d lines, which begin %.60q", lines, csv)
		}
		p.activate(last + "th button")
	}
}

func redrawChangingTable(p *page, s *site) {
	p.activate("#new-notebook")
	p.shows("#notebook-name", "Notebook 2")
	var scores string
	for n := range 1200 {
		scores += fmt.Sprintf(`{"player": "p%d", "score": %[1]d}`+"\n", n)
	}
	s.command(scores, "publish", "scores")
	p.enter("load jetstream.´scores´ where schema=\"player string, score int\" and keyCol=\"player\" as scores;\nselect * from scores order by score desc as board;")
	p.shows(cell(1, ".bar"), "1,200 rows; the first 1,000 are kept")
	s.command(`{"player": "p1199", "_op": "delete"}`+"\n"+`{"player": "p5", "score": 5000}`, "publish", "scores")
	p.shows(cell(1, ".bar"), "1,199 rows")
	p.shows(cell(1, "tr:nth-child(-n+2) td:first-child"), "p5|p1198")
	p.shoot("changing")
	p.activate(cell(1, ".run"))
	p.shows(cell(1, ".note:last-child"), "Stopped")
	p.shows(cell(1, "tr:nth-child(-n+2) td:first-child"), "p5|p1198")

	p.eval("document.querySelector(%q).focus()", cell(2, "textarea"))
	p.enter(`set flowName = "board"; save append scores as kv.´board´ where keyCol="player";`)
	p.activate(cell(2, ".note a"))
	p.activate(`#graph [data-key^="node scores_"]`)
	p.shows("#detail", "1,199 for scores")
	p.shoot("held")
}
