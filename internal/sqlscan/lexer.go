package sqlscan

import "strings"

type language uint8

const (
	mysql language = iota
	postgres
	sqlite
	generic
)

// mode is a set of facts about the server that change how text is split, and that the scanner does not know.
// Zero is the commonest reading.
type mode uint8

const (
	otherEscapes mode = 1 << iota // NO_BACKSLASH_ESCAPES, or standard_conforming_strings off
	ansiQuotes                    // "…" is a name, so it has no backslash escapes
	notMariaDB                    // /*M! … */ is a comment
	notNewMySQL                   // /*!80000 … */ is a comment
	modes                         // the number of combinations
)

type tokenKind uint8

const (
	endOfText tokenKind = iota
	word
	number
	quotedName
	text     // a string in quotes
	dollars  // the body of a dollar-quoted string
	variable // @name, without the @
	argument // ? or $1
	symbol
)

type token struct {
	kind tokenKind
	src  string
}

// is reports whether t is the keyword, which is given in lower case.
func (t token) is(keyword string) bool {
	return t.kind == word && len(t.src) == len(keyword) && strings.EqualFold(t.src, keyword)
}

func (t token) isAny(keywords ...string) bool {
	for _, keyword := range keywords {
		if t.is(keyword) {
			return true
		}
	}
	return false
}

func (t token) isSymbol(s string) bool { return t.kind == symbol && t.src == s }

func (t token) endsStatement() bool { return t.kind == endOfText || t.isSymbol(";") }

func (t token) isName() bool { return t.kind == word || t.kind == quotedName || t.kind == text }

// value returns t without its quotes. It is not exact if t has a backslash, which may or may not be an escape.
func (t token) value() (value string, exact bool) {
	if t.kind == dollars || len(t.src) < 2 || !isQuote(t.src[0]) {
		return t.src, true
	}
	quote, inner := t.src[:1], t.src[1:len(t.src)-1]
	if strings.Contains(inner, quote) {
		inner = strings.ReplaceAll(inner, quote+quote, quote)
	}
	return inner, quote == "`" || !strings.Contains(inner, `\`)
}

// lexer splits text into tokens. A copy of it looks ahead.
type lexer struct {
	src  string
	pos  int
	lang language
	mode mode

	arguments  int  // ? placeholders passed so far
	executable bool // inside /*! … */
	matters    mode // the facts that would have changed the tokens so far
	unclosed   bool // the text ended inside a quote or comment
}

const byteOrderMark = "\xef\xbb\xbf"

var wordBytes = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= 0x80 || c == '_' || c == '$' || isDigit(byte(c)) || 'a' <= c|0x20 && c|0x20 <= 'z'
	}
	return table
}()

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isQuote(c byte) bool { return c == '\'' || c == '"' || c == '`' }

// at returns the byte at i, or zero past the end.
func (l *lexer) at(i int) byte {
	if i < len(l.src) {
		return l.src[i]
	}
	return 0
}

func (l *lexer) wordEnd(i int) int {
	src := l.src
	for i < len(src) && wordBytes[src[i]] {
		i++
	}
	return i
}

func (l *lexer) digitsEnd(i int) int {
	for isDigit(l.at(i)) {
		i++
	}
	return i
}

// take makes a token of the text up to end.
func (l *lexer) take(kind tokenKind, end int) token {
	t := token{kind, l.src[l.pos:end]}
	l.pos = end
	return t
}

func (l *lexer) next() token {
	for l.pos < len(l.src) {
		switch c := l.src[l.pos]; {
		case c <= ' ':
			l.pos++
		case c == '$' && l.lang == postgres:
			return l.dollar()
		case isDigit(c):
			return l.number()
		case wordBytes[c]:
			if c|0x20 == 'e' && l.lang == postgres && l.at(l.pos+1) == '\'' {
				l.pos++
				return l.take(text, l.quoteEnd(true, 0))
			}
			return l.take(word, l.wordEnd(l.pos))
		case isQuote(c) && (c != '`' || l.lang != postgres):
			return l.quoted()
		case (c == '-' || c == '/' || c == '#' || c == '*') && l.skipComment():
		default:
			return l.punctuation(c)
		}
	}
	return token{}
}

func (l *lexer) punctuation(c byte) token {
	switch after := l.at(l.pos + 1); {
	case c == '[' && l.lang >= sqlite:
		return l.take(quotedName, l.after(l.pos, "]"))
	case l.lang != mysql:
	case c == '?':
		l.arguments++
		return l.take(argument, l.pos+1)
	case c == ':' && after == '=', c == '@' && after == '@', c == '\\' && after == 'N':
		return l.take(symbol, l.pos+2)
	case c == '@':
		l.pos++
		if isQuote(after) {
			return token{variable, l.quoted().src}
		}
		end := l.wordEnd(l.pos)
		for l.at(end) == '.' {
			end = l.wordEnd(end + 1)
		}
		return l.take(variable, end)
	}
	return l.take(symbol, l.pos+1)
}

// number reads a number, which a keyword may follow without a space, or a MySQL name that starts with a digit.
func (l *lexer) number() token {
	whole := l.digitsEnd(l.pos)
	end := whole
	if l.at(end) == '.' {
		end = l.digitsEnd(end + 1)
	}
	if l.at(end)|0x20 == 'e' && isDigit(l.at(end+1)) {
		end = l.digitsEnd(end + 1)
	}
	if end == whole && l.lang == mysql && wordBytes[l.at(end)] {
		return l.take(word, l.wordEnd(end))
	}
	return l.take(number, end)
}

func (l *lexer) quoted() token {
	escapes := l.mode&otherEscapes == 0
	switch quote := l.src[l.pos]; {
	case quote == '\'' && l.lang == mysql:
		return l.take(text, l.quoteEnd(escapes, otherEscapes))
	case quote == '"' && l.lang == mysql:
		return l.take(text, l.quoteEnd(escapes && l.mode&ansiQuotes == 0, otherEscapes|ansiQuotes))
	case quote == '\'' && l.lang == postgres:
		return l.take(text, l.quoteEnd(!escapes, otherEscapes))
	case quote == '\'':
		return l.take(text, l.quoteEnd(false, 0))
	}
	return l.take(quotedName, l.quoteEnd(false, 0))
}

// quoteEnd finds the end of the quotation at l.pos. Whether a backslash escapes depends on the facts in decidedBy.
func (l *lexer) quoteEnd(escapes bool, decidedBy mode) int {
	quote := l.src[l.pos]
	for from := l.pos + 1; ; {
		n := strings.IndexByte(l.src[from:], quote)
		if n < 0 {
			l.unclosed = true
			return len(l.src)
		}
		backslashes := 0
		for backslashes < n && l.src[from+n-backslashes-1] == '\\' {
			backslashes++
		}
		from += n + 1
		if backslashes%2 == 1 {
			l.matters |= decidedBy
			if escapes {
				continue
			}
		}
		if l.at(from) != quote {
			return from
		}
		from++
	}
}

// dollar reads PostgreSQL's $1 or $tag$ … $tag$.
func (l *lexer) dollar() token {
	end := l.pos + 1
	if isDigit(l.at(end)) {
		return l.take(argument, l.digitsEnd(end))
	}
	for wordBytes[l.at(end)] && l.src[end] != '$' {
		end++
	}
	if l.at(end) != '$' {
		return l.take(symbol, end)
	}
	tag := l.src[l.pos : end+1]
	l.pos = end + 1
	return token{dollars, strings.TrimSuffix(l.take(dollars, l.after(l.pos, tag)).src, tag)}
}

// after returns the position just past the first closer at or after from.
func (l *lexer) after(from int, closer string) int {
	n := strings.Index(l.src[from:], closer)
	if n < 0 {
		l.unclosed = true
		return len(l.src)
	}
	return from + n + len(closer)
}
