package report

import (
	"fmt"
	"strings"
)

// Rewrite replaces what stands between a block's two marker comments in doc.
// A block that doc lacks is added at the end, under a heading.
func Rewrite(doc, block, heading, content string) (string, error) {
	begin, end := "<!-- begin "+block+" -->", "<!-- end "+block+" -->"
	filled := paragraphs(begin, content, end)
	begins, ends := strings.Count(doc, begin), strings.Count(doc, end)
	if begins+ends == 0 {
		return paragraphs(strings.TrimRight(doc, "\n"), "## "+heading, filled) + "\n", nil
	}
	before, rest, _ := strings.Cut(doc, begin)
	old, after, closed := strings.Cut(rest, end)
	if begins != 1 || ends != 1 || !closed || strings.Contains(old, "<!-- begin ") {
		return "", fmt.Errorf("want %s and then %s, once each and around no other block", begin, end)
	}
	return before + filled + after, nil
}
