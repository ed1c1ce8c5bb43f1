package dialect

import "strings"

// maxReusedText bounds a statement, which the server keeps as a parse tree many times its size.
const maxReusedText = 8 << 10

// MySQLReusable reports whether a prepared statement of this text may be kept and run again.
//
// It must be a query or a change of rows, with no variable. On MySQL each placeholder must also stand directly
// against a column or in a LIMIT: anywhere else, its type shows in the answer.
func MySQLReusable(query string, mariaDB bool) bool {
	tokens, ok := mysqlTokens(query)
	if !ok {
		return false
	}
	first := 0
	for tokens.at(first) == "(" {
		first++
	}
	if !tokens.is(first, "SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH") {
		return false
	}
	for i, token := range tokens {
		switch {
		case token == "@", tokens.is(i, "ROW_COUNT", "FOUND_ROWS"): // the pool may ask the server something first
			return false
		case token == "?" && !mariaDB && !tokens.typedByColumn(i):
			return false
		case token == "(" && tokens.is(i-1, "(") && tokens.is(i-2, "IN"):
			return false // MariaDB's later executions of a list of rows differ from its first
		}
	}
	return true
}

// typedByColumn reports whether the placeholder at i is a whole operand whose other side is a column, or a row count.
func (t tokenList) typedByColumn(i int) bool {
	if !t.is(i+1, "", ",", ")", ";", "AND", "OR", "AS", "FROM", "THEN", "ESCAPE", "JOIN", "INNER", "LEFT", "RIGHT", "ON",
		"SET", "WHERE", "GROUP", "HAVING", "UNION", "ORDER", "LIMIT", "OFFSET", "FOR", "LOCK") {
		return false
	}
	switch {
	case t.is(i-1, "=", "<>", "!=", "<", "<=", ">", ">=", "<=>", "LIKE", "BETWEEN"):
		return t.columnBefore(i - 1)
	case t.is(i-1, "AND"):
		return t.is(i-3, "BETWEEN") && t.columnBefore(i-3)
	case t.is(i-1, "LIMIT", "OFFSET"), t.is(i-1, ",") && t.is(i-3, "LIMIT"):
		return true
	case t.is(i-1, "+", "-"): // a counter: SET n = n + ?
		return t.is(i-3, "=") && t.at(i-4) == t.at(i-2) && t.is(i-5, "SET", "UPDATE", ",") && t.columnBefore(i-1)
	case t.is(i-1, "(", ",") && t.is(i+1, ",", ")"):
		return t.inColumnList(i)
	}
	return false
}

// columnBefore reports whether a name is the operand before the operator at i.
func (t tokenList) columnBefore(i int) bool {
	if t.is(i-1, "NOT") {
		i--
	}
	name := t.at(i - 1)
	return name != "" && (name[0] == '`' || inWord(name[0]) && name[0] > '9') && !t.is(i-1, "END", "NULL")
}

// inColumnList reports whether the parentheses around i are those of "column IN" or of a row of VALUES.
func (t tokenList) inColumnList(i int) bool {
	open := t.opening(i)
	if t.is(open-1, "IN") {
		return t.columnBefore(open-1) && !t.is(open+1, "SELECT", "WITH")
	}
	for t.is(open-1, ",") && t.is(open-2, ")") {
		open = t.opening(open - 2)
	}
	return t.is(open-1, "VALUES", "VALUE")
}

// opening returns the index of the innermost parenthesis that is open at i, or -1.
func (t tokenList) opening(i int) int {
	for depth := 0; i > 0; {
		switch i--; t[i] {
		case ")":
			depth++
		case "(":
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}

// A tokenList holds the words, quoted texts and operators of a statement.
type tokenList []string

func (t tokenList) at(i int) string {
	if i < 0 || i >= len(t) {
		return ""
	}
	return t[i]
}

func (t tokenList) is(i int, among ...string) bool {
	token := t.at(i)
	for _, word := range among {
		if len(word) == len(token) && strings.EqualFold(word, token) {
			return true
		}
	}
	return false
}

// mysqlTokens drops spaces and comments. It gives up where the reading would depend on the server or its sql_mode.
func mysqlTokens(query string) (tokens tokenList, ok bool) {
	if len(query) > maxReusedText {
		return nil, false
	}
	for rest := query; rest != ""; {
		n, kept := 1, true
		switch c := rest[0]; {
		case c <= ' ':
			kept = false
		case inWord(c):
			for n < len(rest) && inWord(rest[n]) {
				n++
			}
		case c == '<' || c == '>' || c == '=' || c == '!':
			n = len(rest) - len(strings.TrimLeft(rest, "<>=!"))
		case c == '\'' || c == '"' || c == '`':
			quoted, _, closed := strings.Cut(rest[1:], rest[:1])
			if !closed || strings.HasSuffix(quoted, `\`) {
				return nil, false
			}
			n = len(quoted) + 2
		case c == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			line, _, _ := strings.Cut(rest, "\n")
			n, kept = len(line), false
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed || strings.HasPrefix(comment, "!") || strings.HasPrefix(comment, "M!") || strings.HasPrefix(comment, "+") {
				return nil, false
			}
			n, kept = len(comment)+4, false
		}
		if kept {
			tokens = append(tokens, rest[:n])
		}
		rest = rest[n:]
	}
	return tokens, true
}

func inWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c >= 0x80
}
