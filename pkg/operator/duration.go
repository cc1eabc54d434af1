package operator

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	durationPart  = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*`)
	durationUnits = map[string]time.Duration{
		"microsecond": time.Microsecond, "us": time.Microsecond,
		"millisecond": time.Millisecond, "ms": time.Millisecond,
		"second": time.Second, "sec": time.Second, "s": time.Second, "": time.Second,
		"minute": time.Minute, "min": time.Minute, "m": time.Minute,
		"hour": time.Hour, "h": time.Hour,
		"day": 24 * time.Hour, "d": 24 * time.Hour,
		"week": 7 * 24 * time.Hour,
	}
	errDuration = errors.New(`expected a duration such as "5 seconds" or "1 hour 30 minutes", in units up to weeks and of at most 200 years`)
)

const longestDuration = 200 * 365 * 24 * time.Hour

// parseDuration reads "5 seconds", "1 hour 30 minutes" or "250ms". A bare number is seconds.
func parseDuration(text string) (time.Duration, error) {
	rest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval ")
	var total float64
	for first := true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || part[2] == "" && (!first || part[0] != rest) {
			return 0, errDuration
		}
		unit, ok := durationUnits[part[2]]
		if !ok {
			unit, ok = durationUnits[strings.TrimSuffix(part[2], "s")]
		}
		amount, _ := strconv.ParseFloat(part[1], 64)
		if total += amount * float64(unit); !ok || total > float64(longestDuration) {
			return 0, errDuration
		}
		rest = rest[len(part[0]):]
	}
	return time.Duration(total + 0.5), nil
}
