package sqlscan

import (
	"regexp"
	"strings"
)

const maxDisplayed = 500

var (
	secretWord   = regexp.MustCompile(`(?i)passw|pwd|identified|secret|token|credential|crypt|_key|\bpragma\b|\bconnection\b|dblink|://`)
	literalStart = regexp.MustCompile(`['"]|\$[^$\s0-9][^$\s]*\$|\$\$|(?i:\b0x)`)
)

// ForDisplay returns the start of query for a log or a page. If the text has a word that goes with secrets,
// as in CREATE USER … IDENTIFIED BY, it ends before its first literal.
func ForDisplay(query string) string {
	shown := query[:min(len(query), maxDisplayed)]
	// The word may come after the secret, and beyond the part that is shown.
	if at := literalStart.FindStringIndex(shown); at != nil && secretWord.MatchString(query[:min(len(query), 16*maxDisplayed)]) {
		shown = shown[:at[0]]
	}
	if len(shown) == len(query) {
		return strings.ToValidUTF8(query, "\uFFFD")
	}
	return strings.ToValidUTF8(shown, "") + "…"
}
