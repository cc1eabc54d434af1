package rowjson

// The functions here read the parts of RFC 3339, with a space allowed for its T, as microseconds since 1970.

const (
	dateLength, clockLength = len("2006-01-02"), len("T15:04:05")

	microsPerSecond = 1_000_000
	microsPerDay    = 24 * 60 * 60 * microsPerSecond
)

// twoDigits is their value, or more than any field of a time can hold.
func twoDigits(text []byte, i int) int {
	tens, units := text[i]-'0', text[i+1]-'0'
	if tens > 9 || units > 9 {
		return 100
	}
	return int(10*tens + units)
}

// daysBefore has the days before each month, and before the next year, if it is no leap year.
var daysBefore = [...]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

func parseDate(text []byte) (int64, bool) {
	if len(text) != dateLength || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	century, inCentury, month, day := twoDigits(text, 0), twoDigits(text, 2), twoDigits(text, 5), twoDigits(text, 8)
	if century > 99 || inCentury > 99 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	first, next := daysBefore[month-1], daysBefore[month]
	if inCentury%4 == 0 && (inCentury != 0 || century%4 == 0) { // a leap year
		if month >= 2 {
			next++
		}
		if month > 2 {
			first++
		}
	}
	const daysBefore1970 = 719_528 // from the year 0, which is a leap year
	year := uint(100*century + inCentury)
	days := int(365*year+(year+3)/4-(year+99)/100+(year+399)/400) + first + day - 1 - daysBefore1970
	return int64(days) * microsPerDay, first+day <= next
}

// parseWallClock reads a time without an offset. Digits beyond the microsecond are dropped.
func parseWallClock(text []byte) (int64, bool) {
	if len(text) < dateLength+clockLength {
		return 0, false
	}
	micros, ok := parseDate(text[:dateLength])
	clock, fraction := text[dateLength:dateLength+clockLength], text[dateLength+clockLength:]
	hour, minute, second := twoDigits(clock, 1), twoDigits(clock, 4), twoDigits(clock, 7)
	if !ok || clock[0] != 'T' && clock[0] != ' ' || clock[3] != ':' || clock[6] != ':' || hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	micros += int64((hour*60+minute)*60+second) * microsPerSecond
	if len(fraction) == 0 {
		return micros, true
	}
	if fraction[0] != '.' || len(fraction) == 1 {
		return 0, false
	}
	worth := uint32(microsPerSecond)
	for _, c := range fraction[1:] {
		if c-'0' > 9 {
			return 0, false
		}
		worth /= 10
		micros += int64(worth * uint32(c-'0'))
	}
	return micros, true
}

// parseInstant reads a time that ends in Z or an offset.
func parseInstant(text []byte) (int64, bool) {
	if at(text, len(text)-1) == 'Z' {
		return parseWallClock(text[:len(text)-1])
	}
	end := len(text) - len("+07:00")
	if sign := at(text, end); sign != '+' && sign != '-' || text[end+3] != ':' {
		return 0, false
	}
	hours, minutes := twoDigits(text, end+1), twoDigits(text, end+4)
	offset := int64(hours*60+minutes) * 60 * microsPerSecond
	if text[end] == '-' {
		offset = -offset
	}
	micros, ok := parseWallClock(text[:end])
	return micros - offset, ok && hours <= 23 && minutes <= 59
}
