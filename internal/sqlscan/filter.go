package sqlscan

import (
	"slices"
	"strings"
)

// A filter proves most statements ordinary without splitting them into tokens: a query or a write can change the
// session only if it contains all the fragments of one of a few signs.
//
// It looks for every fragment in one pass (shift-or matching). Each owns one bit of every byte of a word.
// That bit is clear in byte i while the text read so far ends with the fragment's first i+1 characters, so a
// match shows in the fifth byte and lingers in the three above it, which allows one test for four characters.
type filter struct {
	mismatches [256]uint64
	start      uint64  // nothing matched; clear only in the bytes below a short fragment
	signs      []uint8 // sets of fragments
}

const fragmentLength = 5

var (
	mysqlFilter    = newFilter(";", ":=", "into @", "get_l _lock", "ease_ _lock")
	postgresFilter = newFilter(";", "set_c nfig", "sory_", "into temp", "pg_se")
	plainFilter    = newFilter(";")
)

// newFilter takes signs made of at most eight fragments in all, each of up to five characters in lower case.
func newFilter(signs ...string) *filter {
	f := &filter{start: ^uint64(0), signs: make([]uint8, len(signs))}
	var fragments []string
	for i, sign := range signs {
		for fragment := range strings.FieldsSeq(sign) {
			if !slices.Contains(fragments, fragment) {
				fragments = append(fragments, fragment)
			}
			f.signs[i] |= 1 << slices.Index(fragments, fragment)
		}
	}
	for bit, fragment := range fragments {
		f.start &^= 0x01010101 >> (8 * (len(fragment) - 1)) << bit
		for i, want := range []byte(fragment) {
			for c := range f.mismatches {
				if c != int(want) && ('A' > c || c > 'Z' || c|0x20 != int(want)) {
					f.mismatches[c] |= 1 << (8*(fragmentLength-len(fragment)+i) + bit)
				}
			}
		}
	}
	return f
}

// passes reports whether query is certainly ordinary.
func (f *filter) passes(query string) bool {
	query, plain := afterPlainStart(query)
	if !plain {
		return false
	}
	m := &f.mismatches
	state, seen := f.start, ^uint64(0)
	for ; len(query) >= 4; query = query[4:] {
		state = state<<32 | (m[query[0]]<<24 | m[query[1]]<<16 | m[query[2]]<<8 | m[query[3]])
		seen &= state
	}
	for i := range len(query) {
		state = state<<8 | m[query[i]]
	}
	seen &= state
	absent := uint8(seen >> 32 & (seen >> 40) & (seen >> 48) & (seen >> 56) & 0xff)
	for _, sign := range f.signs {
		if sign&absent == 0 {
			return false
		}
	}
	return true
}

// IsOneQueryOrWrite reports whether query is certainly a single statement that reads or changes rows.
func IsOneQueryOrWrite(query string) bool {
	rest, plain := afterPlainStart(query)
	return plain && strings.IndexByte(rest, ';') < 0
}

// afterPlainStart reports whether the first word is that of a query or a write, and returns the text in which
// to look for signs. Four letters tell such a word from every one that starts a session statement.
func afterPlainStart(query string) (rest string, plain bool) {
	query = afterPlainComments(query)
	for query != "" && (query[len(query)-1] <= ' ' || query[len(query)-1] == ';') {
		query = query[:len(query)-1]
	}
	if len(query) < 4 {
		return "", false
	}
	start := [4]byte{query[0] | 0x20, query[1] | 0x20, query[2] | 0x20, query[3] | 0x20}
	switch string(start[:]) {
	case "sele", "upda", "dele", "with", "repl":
		return query[4:], true
	case "inse":
		const usual = "insert into "
		if len(query) > len(usual) && strings.EqualFold(query[:len(usual)], usual) {
			return query[len(usual):], true
		}
		return query[4:], true
	}
	return "", false
}

// afterPlainComments passes the blanks, and the comments that every server reads alike, with which generators and
// tracers start a statement.
func afterPlainComments(query string) string {
	for {
		for query != "" && query[0] <= ' ' {
			query = query[1:]
		}
		var body, rest string
		var plain bool
		switch {
		case strings.HasPrefix(query, "-- "):
			body, rest, plain = strings.Cut(query, "\n")
			plain = plain && strings.IndexByte(strings.TrimSuffix(body, "\r"), '\r') < 0 // which ends it for some
		case strings.HasPrefix(query, "/*") && !strings.HasPrefix(query, "/*!") && !strings.HasPrefix(query, "/*M!"):
			body, rest, plain = strings.Cut(query[2:], "*/")
			plain = plain && !strings.Contains(query[2:len(body)+3], "/*") // which nests for some
		}
		if !plain || strings.IndexByte(body, 0) >= 0 {
			return query
		}
		query = rest
	}
}
