package sqlscan

// A filter proves most statements ordinary without splitting them into tokens: a query or a write can change the
// session only if it contains one of a few fragments.
//
// It looks for all of them in one pass (shift-or matching). Each fragment owns one bit of every byte of a word.
// That bit is clear in byte i while the text read so far ends with the fragment's first i+1 characters, so a
// match shows in the fifth byte and lingers in the three above it, which allows one test for four characters.
type filter [256]uint64

const fragmentLength = 5

// newFilter takes up to eight fragments of up to five characters, in lower case.
func newFilter(fragments ...string) *filter {
	var f filter
	for c := range f {
		lower := byte(c)
		if 'A' <= c && c <= 'Z' {
			lower |= 0x20
		}
		for bit := range 8 {
			if bit >= len(fragments) {
				f[c] |= 1 << (8*(fragmentLength-1) + bit)
				continue
			}
			for i, want := range []byte(fragments[bit]) {
				if want != lower {
					f[c] |= 1 << (8*(fragmentLength-len(fragments[bit])+i) + bit)
				}
			}
		}
	}
	return &f
}

var (
	mysqlFilter    = newFilter(";", "@", "t_loc", "e_loc", "l_loc")
	postgresFilter = newFilter(";", "t_con", "visor", "temp", "g_set")
	plainFilter    = newFilter(";")
)

// passes reports whether query is certainly ordinary.
func (f *filter) passes(query string) bool {
	for query != "" && query[0] <= ' ' {
		query = query[1:]
	}
	for query != "" && (query[len(query)-1] <= ' ' || query[len(query)-1] == ';') {
		query = query[:len(query)-1]
	}
	if len(query) < 8 || !startsPlainly(query) {
		return false
	}
	state, seen := ^uint64(0), ^uint64(0)
	for ; len(query) >= 4; query = query[4:] {
		state = state<<32 | f[query[0]]<<24 | f[query[1]]<<16 | f[query[2]]<<8 | f[query[3]]
		seen &= state
	}
	for i := range len(query) {
		state = state<<8 | f[query[i]]
	}
	return ^(seen&state)>>(8*(fragmentLength-1)) == 0
}

// startsPlainly reports whether the first word is that of a query or a write. Four letters tell it from every
// word that starts a session statement.
func startsPlainly(query string) bool {
	start := [4]byte{query[0] | 0x20, query[1] | 0x20, query[2] | 0x20, query[3] | 0x20}
	switch string(start[:]) {
	case "sele", "inse", "upda", "dele", "with", "repl":
		return true
	}
	return false
}
