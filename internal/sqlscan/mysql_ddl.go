package sqlscan

// mysqlDefinition reads CREATE, ALTER, DROP and RENAME.
func (s *scanner) mysqlDefinition() bool {
	switch {
	case s.startsProgram():
		s.skipProgram()
	case s.accept("create"):
		replace := s.accept("or") && s.accept("replace")
		if !s.accept("temporary") {
			break
		}
		if !s.accept("table") {
			s.leave(Unknown) // a sequence
			break
		}
		if s.accept("if") && s.accept("not") {
			s.accept("exists")
		}
		name := s.name(TempTable)
		if replace {
			s.remove(name)
		}
		s.add(name)
	case s.accept("drop"):
		s.accept("temporary")
		switch {
		case s.accept("table", "tables"):
			s.dropTables()
		case s.accept("prepare"):
			s.remove(s.preparedName())
		case s.accept("database", "schema"):
			s.Touches |= Database // dropping the current one leaves the session with none
		}
	case s.tok.isAny("alter", "rename"):
		for s.find("rename") {
			s.MovesTables = s.MovesTables || !s.tok.isAny("column", "index", "key", "user")
		}
	default:
		return false
	}
	return true
}

// startsProgram reports whether the statement defines a stored program.
func (s *scanner) startsProgram() bool {
	if !s.tok.isAny("create", "alter") {
		return false
	}
	ahead, definer := s.lexer, false
	for range maxLookahead {
		switch t := ahead.next(); {
		case t.isAny("procedure", "function", "trigger", "event", "package"):
			return true
		case t.is("definer"):
			definer = true
		case t.endsStatement(), t.is("view"), !definer && !t.isAny("or", "replace", "aggregate"):
			return false
		}
	}
	return false
}

// skipProgram passes a stored program's definition, whose body does not run now.
//
// BEGIN and END are not reserved, and IF and REPEAT are functions too, so nesting cannot simply be counted.
// But no statement outside a body starts with END or UNTIL. So the body reaches to the last one that does,
// looking no further than the next program or the END that balances every BEGIN.
func (s *scanner) skipProgram() {
	blocks, compound := 0, false
	last := s.lexer
	for first := true; s.tok.kind != endOfText; first = false {
		closes := s.tok.isAny("end", "until")
		for ; !s.done(); s.advance() {
			switch {
			case s.tok.is("begin") && s.depth == 0 && s.peek().isName():
				blocks++
			case s.tok.is("end") && (s.prev.isSymbol(";") || s.prev.is("begin")):
				if !s.peek().isAny("if", "case", "loop", "while", "repeat", "for") {
					blocks--
				}
			case first && blocks == 0 && s.tok.isAny("then", "do", "loop", "repeat"):
				compound = true
			}
		}
		if first || closes {
			last = s.lexer
			if blocks <= 0 && !compound {
				break
			}
		}
		if s.advance(); s.startsProgram() || s.tok.is("begin") && s.peek().is("not") {
			break
		}
	}
	last.matters = s.matters
	s.lexer, s.tok, s.depth, s.stray = last, token{symbol, ";"}, 0, false
}
