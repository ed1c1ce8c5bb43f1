package sqlscan

import (
	"strconv"
	"strings"
)

// skipComment passes the comment at l.pos, or the marks around an executable one, and reports whether there was one.
func (l *lexer) skipComment() bool {
	switch c, after := l.src[l.pos], l.at(l.pos+1); {
	case c == '#' && l.lang == mysql, c == '-' && after == '-' && (l.lang != mysql || l.at(l.pos+2) <= ' '):
		l.skipLine()
	case c == '*' && after == '/' && l.executable:
		l.pos += 2
		l.executable = false
	case c != '/' || after != '*':
		return false
	case l.lang == postgres:
		l.skipNested(len(l.src))
	case l.lang == mysql && (l.at(l.pos+2) == '!' || l.at(l.pos+2) == 'M' && l.at(l.pos+3) == '!'):
		l.enterExecutable()
	default:
		l.pos = l.after(l.pos+2, "*/")
	}
	return true
}

func (l *lexer) skipLine() {
	ends := "\n"
	if l.lang == postgres {
		ends = "\r\n"
	}
	if n := strings.IndexAny(l.src[l.pos:], ends); n >= 0 {
		l.pos += n
	} else {
		l.pos = len(l.src)
	}
}

// skipNested passes a comment in which others nest, to at most the given depth.
func (l *lexer) skipNested(deepest int) {
	src, depth := l.src, 0
	for i := l.pos; i+1 < len(src); i++ {
		switch {
		case src[i] == '/' && src[i+1] == '*' && depth < deepest:
			depth++
			i++
		case src[i] == '*' && src[i+1] == '/':
			i++
			if depth--; depth == 0 {
				l.pos = i + 1
				return
			}
		}
	}
	l.pos, l.unclosed = len(src), true
}

// Versions in executable comments.
const (
	firstMySQLOnly = 50700  // MariaDB runs the earlier ones too
	noMySQL        = 99999  // the customary way to say "never"
	noMariaDB      = 999999 // as in the first line of its dumps
)

// enterExecutable steps into /*!12345 … */ if the server would run it, and over it otherwise.
func (l *lexer) enterExecutable() {
	var skippedIf mode
	body := l.pos + len("/*!")
	if l.src[l.pos+2] == 'M' {
		skippedIf = notMariaDB
		body++
	}
	version := 0
	if digits := min(l.digitsEnd(body)-body, 6); digits >= 5 {
		version, _ = strconv.Atoi(l.src[body : body+digits]) // they are digits, and few
		body += digits
	}
	if version >= firstMySQLOnly && skippedIf == 0 {
		skippedIf = notNewMySQL
	}
	if version == noMySQL || version == noMariaDB {
		l.skipNested(2)
		return
	}
	l.matters |= skippedIf
	if l.mode&skippedIf != 0 {
		l.skipNested(2)
		return
	}
	l.pos, l.executable = body, true
}
