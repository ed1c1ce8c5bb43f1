package dialect

import (
	"database/sql/driver"
	"encoding/json"
	"time"
	"unicode/utf8"
)

// A MySQL server gives each placeholder a type from its place in the text. If one argument does not fit, or a table
// has been altered or flushed, it prepares the statement again, this time typing every placeholder from the argument
// at hand, and keeps those types. So a kept statement equals a fresh one only where its calls would all bring about the
// same types (AppendMySQLShape), and where both ways of typing give one answer (MySQLReusable).
// That leaves an argument whose kind does not suit its column, such as a word for a DATETIME, which a client cannot see.
// MariaDB types placeholders anew at each execution, but remembers a few conclusions drawn from earlier types.

// maxReusedBytes bounds an argument, because a kept statement holds on to the server's copy of it.
const maxReusedBytes = 16 << 10

// AppendMySQLShape appends to dst what, beside the text, must be equal for a kept statement to answer as a fresh one
// does: one byte an argument. False means that this call must not use a kept statement.
func AppendMySQLShape(dst []byte, args []driver.NamedValue, mariaDB bool) ([]byte, bool) {
	for i := range args {
		shape := signedShape
		if _, ok := args[i].Value.(int64); !ok {
			shape = otherShape(args[i].Value, mariaDB)
		}
		if shape == noShape || args[i].Name != "" {
			return dst, false
		}
		dst = append(dst, shape)
	}
	return dst, true
}

const (
	noShape byte = iota
	nullShape
	signedShape
	unsignedShape
	floatShape
	boolShape
	textShape
	instantShape
	firstDateShape // and 95 more, by the time of day in UTC
)

func otherShape(value driver.Value, mariaDB bool) byte {
	switch v := value.(type) {
	case string:
		return stringShape(v, mariaDB)
	case nil:
		return nullShape
	case uint64:
		return unsignedShape
	case float64:
		return floatShape
	case bool:
		return boolShape
	case []byte:
		return bytesShape(v, mariaDB)
	case json.RawMessage:
		return bytesShape(v, mariaDB)
	case time.Time:
		return timeShape(v)
	}
	return noShape
}

// timeShape tells times from dates: the driver leaves out the clock when it reads midnight in the DSN's location.
// That location is not known here, but any midnight falls on a quarter of an hour.
func timeShape(t time.Time) byte {
	const (
		quarter, day       = 15 * 60, 24 * 60 * 60
		year1000, year9999 = -30610224000, 253370764800
	)
	unix := t.Unix()
	switch {
	case unix < year1000 || unix >= year9999: // the zero time, and those that may round out of range
		return noShape
	case unix%quarter != 0 || t.Nanosecond() != 0:
		return instantShape
	}
	if _, offset := t.Zone(); unix%day != 0 && (unix+int64(offset))%day != 0 {
		return noShape // a shape for each quarter would crowd the cache
	}
	return firstDateShape + byte((unix-year1000)%day/quarter)
}

func bytesShape(b []byte, mariaDB bool) byte {
	if b == nil {
		return nullShape
	}
	return stringShape(b, mariaDB)
}

func stringShape[T string | []byte](s T, mariaDB bool) byte {
	if len(s) > maxReusedBytes || !mariaDB && mayConvert(s) {
		return noShape
	}
	// Whether other text fits a column's character set depends on the value and on how the statement was last prepared.
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return noShape
		}
	}
	return textShape
}

// mayConvert reports whether MySQL might take s for a number, a date or a time. It would do so by the type that
// the placeholder had last: after an INT column became VARCHAR, "1" would go on matching '01'.
func mayConvert[T string | []byte](s T) bool {
	const longestHarmlessNumber = 40 // far from overflowing a DECIMAL
	n := 0
	for n < len(s) && inNumber(s[n]) {
		n++
	}
	switch {
	case n == len(s) || n > longestHarmlessNumber:
		return len(s) > 0
	case n == 0 && s[0] != ':':
		return false
	case s[n]|0x20 == 'e' && n+2 < len(s) && inNumber(s[n+1]) && inNumber(s[n+2]):
		return true // an exponent that overflows counts as a number whatever follows it
	}
	for ; n < len(s); n++ {
		if c := s[n] | 0x20; 'a' <= c && c <= 'y' && c != 'e' && c != 't' {
			return false // no number or date has this letter
		}
	}
	return true
}

func inNumber(c byte) bool {
	return '0' <= c && c <= '9' || c <= ' ' || c == '+' || c == '-' || c == '.'
}
