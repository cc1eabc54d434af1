package history

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// pageSize is the records in a page. A head is written whenever its key has a row, and holds up to as many for each deque.
const pageSize = 16

// deque is records of the key at hand, which are numbered from first up to end. They are added at the end, and leave at either side.
// Those from base on are stored in the key's head. The others are in pages, each of which is written once and read when it is needed.
type deque struct {
	pages *pages
	id    int64
	// lifetime is how long after it is written a page may be read, or 0 if there is no telling. It is deleted then.
	lifetime int64

	first, base, end int64
	tail             [][]byte
	// stored is the pages that it had when it was loaded, from the first up to the second.
	stored [2]int64
	// read has the last two pages that were read, as a frame has two ends.
	read [2]page
}

type page struct {
	number  int64
	records [][]byte
}

func (d *deque) isEmpty() bool { return d.first == d.end }

func (d *deque) push(record []byte) { d.tail, d.end = append(d.tail, record), d.end+1 }

// at gives a record, which lasts through the portion.
func (d *deque) at(i int64) []byte {
	if i >= d.base {
		return d.tail[i-d.base]
	}
	return d.page(i / pageSize)[i%pageSize]
}

func (d *deque) page(number int64) [][]byte {
	if d.read[0].number != number {
		d.read[0], d.read[1] = d.read[1], d.read[0]
	}
	if p := &d.read[0]; p.number != number {
		p.number, p.records = number, p.records[:0]
		for data := d.pages.get(d.id, number); len(data) > 0; {
			p.records = append(p.records, data.Bytes())
		}
	}
	return d.read[0].records
}

func (d *deque) popBack() {
	if d.end == d.base {
		from := max(d.base-pageSize, d.first)
		d.tail, d.base = append(d.tail[:0], d.page(from / pageSize)[from%pageSize:]...), from
	}
	d.tail, d.end = d.tail[:len(d.tail)-1], d.end-1
}

// clear drops all records, and reads none.
func (d *deque) clear() { d.first, d.base, d.tail = d.end, d.end, d.tail[:0] }

// pageRange is the pages that hold records, from the first up to the second.
func (d *deque) pageRange() [2]int64 {
	if d.first >= d.base {
		return [2]int64{}
	}
	return [2]int64{d.first / pageSize, d.base / pageSize}
}

func (d *deque) load(r *packed.Reader) {
	d.end, d.tail, d.read[0].number, d.read[1].number = r.Whole(), d.tail[:0], -1, -1
	d.first, d.base = d.end-r.Whole(), d.end-r.Whole()
	for range d.end - d.base {
		d.tail = append(d.tail, r.Bytes())
	}
	d.stored = d.pageRange()
}

func (d *deque) save(to []byte) []byte {
	tail := d.tail
	if d.first > d.base {
		tail, d.base = tail[d.first-d.base:], d.first
	}
	for len(tail) > pageSize {
		gone := d.base % pageSize
		d.pages.put(d, d.base/pageSize, gone, tail[:pageSize-gone])
		tail, d.base = tail[pageSize-gone:], d.base+pageSize-gone
	}
	kept := d.pageRange()
	for number := d.stored[0]; number < d.stored[1] && d.lifetime == 0; number++ {
		if number >= kept[0] && number < kept[1] {
			number = kept[1] - 1
		} else {
			d.pages.delete(d.id, number)
		}
	}
	if kept[0] < kept[1] {
		d.pages.wantNext(d.id, kept[0])
	}
	to = packed.AppendWhole(packed.AppendWhole(packed.AppendWhole(to, d.end), d.end-d.first), d.end-d.base)
	for _, record := range tail {
		to = packed.AppendText(to, record)
	}
	return to
}

// pages holds those of one window's deques. A page's key is its deque, its number and the key that it belongs to.
//
// A head begins with the first page of each of its deques, which are read for all keys at once, as rows will leave there.
// Writes wait for the end of the portion, since a read in between would make a run of each.
type pages struct {
	deques int64

	table   zset.Values
	reached int64
	keys    [][]byte
	arena   zset.Arena
	// fronts has the first pages, and frontsOf says where those of each key begin.
	fronts   []front
	frontsOf []int
	writes   []write

	// key is the place of the one at hand, and wanted what its head is to begin with.
	key            int
	wanted, buffer []byte
}

type front struct {
	deque, number int64
	data          []byte
}

type write struct {
	key, value []byte
	expires    int64
}

var errNoPage = operator.Fatal(errors.New("the stored state is damaged: the history of a key lacks a page"))

func (p *pages) newDeque(lifetime int64) *deque {
	p.deques++
	return &deque{pages: p, id: p.deques, lifetime: lifetime}
}

// nameOf lasts through the portion.
func (p *pages) nameOf(key int, deque, number int64) []byte {
	p.buffer = append(packed.AppendWhole(packed.AppendWhole(p.buffer[:0], deque), number), p.keys[key]...)
	return p.arena.Copy(p.buffer)
}

// begin starts a portion whose heads have been read.
func (p *pages) begin(table zset.Values, of *portion) error {
	*p = pages{deques: p.deques, table: table, reached: min(of.reached, forever), keys: of.keys.List, frontsOf: make([]int, len(of.heads)+1)}
	var names [][]byte
	for key, head := range of.heads {
		for r := packed.Reader(of.at(head)); ; {
			deque := r.Whole()
			if deque == 0 {
				break
			}
			number := r.Whole()
			p.fronts, names = append(p.fronts, front{deque: deque, number: number}), append(names, p.nameOf(key, deque, number))
		}
		p.frontsOf[key+1] = len(p.fronts)
	}
	return table.Get(names, func(i int, data []byte) { p.fronts[i].data = p.arena.Copy(data) })
}

// open makes a key the one at hand, and passes over the beginning of its head.
func (p *pages) open(key int, head *packed.Reader) {
	for p.key, p.wanted = key, p.wanted[:0]; head.Whole() != 0; {
		head.Whole()
	}
}

func (p *pages) wantNext(deque, number int64) {
	p.wanted = packed.AppendWhole(packed.AppendWhole(p.wanted, deque), number)
}

// close gives the key's head, of which the rest has been saved. It lasts until the next is opened.
func (p *pages) close(rest []byte) []byte {
	p.wanted = append(packed.AppendWhole(p.wanted, 0), rest...)
	return p.wanted
}

func (p *pages) get(deque, number int64) (data packed.Reader) {
	fronts := p.fronts[p.frontsOf[p.key]:p.frontsOf[p.key+1]]
	var err error
	if i := slices.IndexFunc(fronts, func(f front) bool { return f.deque == deque && f.number == number }); i >= 0 {
		data = fronts[i].data
	} else {
		err = p.table.Get([][]byte{p.nameOf(p.key, deque, number)}, func(_ int, value []byte) { data = p.arena.Copy(value) })
	}
	if data == nil {
		panic(unreadable{cmp.Or(err, errNoPage)})
	}
	return data
}

// put stores a page, whose first so many records have gone already.
func (p *pages) put(d *deque, number, gone int64, records [][]byte) {
	name, expires := p.nameOf(p.key, d.id, number), operator.All
	if p.buffer = p.buffer[:0]; d.lifetime > 0 {
		expires = p.reached + d.lifetime
	}
	for range gone {
		p.buffer = packed.AppendText(p.buffer, nil)
	}
	for _, record := range records {
		p.buffer = packed.AppendText(p.buffer, record)
	}
	p.writes = append(p.writes, write{name, p.arena.Copy(p.buffer), expires})
}

func (p *pages) delete(deque, number int64) {
	p.writes = append(p.writes, write{key: p.nameOf(p.key, deque, number)})
}

// flush ends the portion.
func (p *pages) flush() {
	for _, w := range p.writes {
		if w.value == nil {
			p.table.Delete(w.key)
		} else {
			p.table.Put(w.key, w.value, w.expires)
		}
	}
	*p = pages{deques: p.deques}
}

// unreadable is the panic by which a page that cannot be read ends a portion. Every look at a record could fail, and none has a remedy.
type unreadable struct{ error }

// catchUnreadable is deferred by whoever goes through a portion.
func catchUnreadable(err *error) {
	cause := recover()
	if failure, ok := cause.(unreadable); ok {
		*err = failure.error
	} else if cause != nil {
		panic(cause)
	}
}
