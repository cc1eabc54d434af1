package rowjson_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

// randomBatch has over a megabyte, in four runs of messages. Each has its times as a letter of the pattern says.
func randomBatch(random *rand.Rand, pattern string, unknownNames int) (payloads []string) {
	padding := strings.Repeat("x", 7000)
	for _, letter := range pattern {
		when := map[rune]string{'-': `null`, 'e': `1767225600`, 'z': `"2026-01-31T08:00:00Z"`, 'w': `"2026-07-31 08:00:00"`, 'x': `"soon"`}[letter]
		for range 40 {
			n := len(payloads)
			row := fmt.Sprintf(`{"n":%d,"at":%s,"u%d":1}`, n, when, random.IntN(unknownNames))
			other := []string{`{"s":"text"}`, `{"N":1,"n":2}`, `{}`, `{"n":1,"n":2}`, `{"n":`}[random.IntN(3+2*random.IntN(2))]
			payloads = append(payloads, row+"\n"+other+"\n"+`{"padding":"`+padding+`"}`)
		}
	}
	return payloads
}

func TestSeveralCoresGiveWhatOneDoes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	options := map[string]string{"schema": "n int, at timestamp, s string", "epochUnit": "s"}
	one, several := newSource(t, options, false), newSource(t, options, false)
	outcome := func(s *source, cores int, payloads []string) []string {
		runtime.GOMAXPROCS(cores)
		out, err := s.read(payloads...)
		if err != nil {
			t.Fatal(err)
		}
		lines := append(out.Rows, fmt.Sprint(out.Report.UnknownFields))
		for _, r := range out.Rejects {
			lines = append(lines, fmt.Sprint(r.Origin, r.Reason, r.Err))
		}
		return lines
	}
	random := rand.New(rand.NewPCG(7, 8))
	outcome(several, 4, randomBatch(random, "z", 5)[:20])
	if n := several.decoder.Scanners(); n != 1 {
		t.Errorf("a small batch took %d scanners", n)
	}
	for round, pattern := range strings.Fields("zzzz e--z ---w z--x ---- x--e ee-- z--z") {
		payloads := randomBatch(random, pattern, []int{5, 90, 5, 5, 5, 5, 1000, 5}[round])
		wantSame(t, outcome(several, 2+round%3, payloads), outcome(one, 1, payloads))
	}
	if one.decoder.Scanners() != 1 || several.decoder.Scanners() != 4 {
		t.Errorf("one core took %d scanners, and four took %d", one.decoder.Scanners(), several.decoder.Scanners())
	}
}
