package rowjson_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func TestEveryMonthBeginsAndEndsAsInGo(t *testing.T) {
	for _, century := range []int{0, 15, 19, 20, 21, 99} {
		for month := range 1200 {
			for _, day := range []int{0, 1, 28, 29, 30, 31, 32} {
				text := fmt.Sprintf("%02d%02d-%02d-%02dT23:59:58.1234567-01:30", century, month/12, month%12+1, day)
				want, err := time.Parse(time.RFC3339, text)
				if got, ok := rowjson.ParseInstant([]byte(text)); ok != (err == nil) || ok && got != want.UnixMicro() {
					t.Fatalf("%s: got %d, %t, want %d, %v", text, got, ok, want.UnixMicro(), err)
				}
			}
		}
	}
}
